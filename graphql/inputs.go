package graphql

import (
	"fmt"
	"math"

	"github.com/vektah/gqlparser/v2/ast"

	"github.com/pgfan/pgfan/errcode"
	"github.com/pgfan/pgfan/streams"
)

// bindVariables returns the declared variables that have a value or a default.
func bindVariables(declared ast.VariableDefinitionList, given map[string]any) (map[string]any, error) {
	bound := make(map[string]any, len(declared))
	for _, variable := range declared {
		value, present := given[variable.Variable]
		var err error
		if !present && variable.DefaultValue != nil {
			value, err = literal(variable.DefaultValue, nil)
			present = true
		}
		if err == nil {
			err = checkInput(variable.Type, value)
		}
		if err != nil {
			return nil, at(variable.Position, errcode.New(errcode.Invalid, "variable $%s %v", variable.Variable, err))
		}
		if present {
			bound[variable.Variable] = value
		}
	}
	return bound, nil
}

func checkArguments(declared ast.ArgumentDefinitionList, given ast.ArgumentList, variables map[string]any) error {
	for _, argument := range given {
		definition := declared.ForName(argument.Name)
		if definition == nil {
			continue // validation reports it
		}
		value, err := literal(argument.Value, variables)
		if err == nil && (value != nil || definition.DefaultValue == nil) {
			err = checkInput(definition.Type, value)
		}
		if err != nil {
			return at(argument.Position, errcode.New(errcode.Invalid, "argument %s %v", argument.Name, err))
		}
	}
	return nil
}

func literal(value *ast.Value, variables map[string]any) (any, error) {
	result, err := value.Value(variables)
	if err != nil {
		return nil, mustBe("a number that fits in 64 bits")
	}
	return result, nil
}

// checkInput returns an error, worded to follow a name, unless value is of type t.
// graphql-go checks scalars only as it executes, and then skips the bad field and
// runs the others, or in a subscription panics.
func checkInput(t *ast.Type, value any) error {
	if value == nil {
		if t.NonNull {
			return mustBe("given, as a " + t.String())
		}
		return nil
	}
	if t.Elem != nil {
		return checkList(t.Elem, value)
	}
	if definition := definitions().Types[t.NamedType]; definition != nil && definition.Kind == ast.InputObject {
		return checkObject(definition, value)
	}
	return checkScalar(t.NamedType, value)
}

func checkList(t *ast.Type, value any) error {
	items, isList := value.([]any)
	if !isList {
		return checkInput(t, value) // which stands for a list of one
	}
	for i, item := range items {
		if err := checkInput(t, item); err != nil {
			return fmt.Errorf("item %d %w", i+1, err)
		}
	}
	return nil
}

func checkObject(definition *ast.Definition, value any) error {
	fields, isObject := value.(map[string]any)
	if !isObject {
		return mustBe("an object")
	}
	for _, field := range definition.Fields {
		if err := checkInput(field.Type, fields[field.Name]); err != nil {
			return fmt.Errorf("field %s %w", field.Name, err)
		}
	}
	return nil
}

func checkScalar(name string, value any) error {
	switch name {
	case "Seq":
		return checkRange(value, 0, streams.MaxSeq)
	case "Int":
		return checkRange(value, math.MinInt32, math.MaxInt32)
	case "Boolean":
		if _, ok := value.(bool); !ok {
			return mustBe("true or false")
		}
	case "String":
		if _, ok := value.(string); !ok {
			return mustBe("a string")
		}
	default:
		definition := definitions().Types[name]
		if text, _ := value.(string); definition != nil && definition.Kind == ast.Enum && definition.EnumValues.ForName(text) == nil {
			return mustBe("a value of " + name)
		}
	}
	return nil
}

func checkRange(value any, least, most int64) error {
	if _, ok := wholeNumber(value, least, most); !ok {
		return mustBe(fmt.Sprintf("a whole number from %d to %d", least, most))
	}
	return nil
}

func mustBe(what string) error { return fmt.Errorf("must be %s", what) }
