package graphql

import (
	"maps"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/lexer"
)

// adapt rewrites the valid documents that graphql-go would refuse. It blanks text
// out rather than removing it, so that errors still point at the right line.
func adapt(source *ast.Source, document *ast.QueryDocument, chosen *ast.OperationDefinition, reached map[string]bool) string {
	text := []rune(source.Input) // positions count runes
	if len(document.Operations) > 1 {
		isolate(text, document, chosen, reached)
	}
	tokens := lexer.New(source)
	var previous lexer.Token
	for {
		token, err := tokens.ReadToken()
		switch {
		case err != nil || token.Kind == lexer.EOF:
			return string(slices.DeleteFunc(text, func(r rune) bool { return r == dropped }))
		case token.Kind == lexer.Equals && previous.Kind == lexer.Bang:
			text[previous.Pos.Start] = ' ' // it allows no default for a non-null variable
		case token.Kind == lexer.String && strings.Contains(token.Value, "/"):
			unescapeSlashes(text[token.Pos.Start:token.Pos.End])
		}
		previous = token
	}
}

// isolate blanks the other operations, whose variables graphql-go would demand
// too, and the fragments that only they use.
func isolate(text []rune, document *ast.QueryDocument, chosen *ast.OperationDefinition, reached map[string]bool) {
	keepFrom := map[int]bool{}
	for _, op := range document.Operations {
		keepFrom[op.Position.Start] = op == chosen
	}
	for _, fragment := range document.Fragments {
		keepFrom[fragment.Position.Start] = reached[fragment.Name]
	}
	starts := append(slices.Sorted(maps.Keys(keepFrom)), len(text))
	for i, start := range starts[:len(starts)-1] {
		for at := start; at < starts[i+1] && !keepFrom[start]; at++ {
			if text[at] != '\n' {
				text[at] = ' '
			}
		}
	}
}

// dropped marks a rune inside a string, where a blank would change the value.
const dropped rune = -1

// unescapeSlashes turns \/ into /, because graphql-go knows only Go's escapes.
func unescapeSlashes(literal []rune) {
	for i := 0; i+1 < len(literal); i++ {
		if literal[i] == '\\' {
			if literal[i+1] == '/' {
				literal[i] = dropped
			}
			i++
		}
	}
}
