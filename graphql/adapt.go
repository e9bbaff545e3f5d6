package graphql

import (
	"maps"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/lexer"

	"github.com/pgfan/pgfan/errcode"
)

// adapt rewrites the valid documents that graphql-go would refuse or misread. It blanks
// text out rather than removing it, so that errors still point at the right line.
func adapt(source *ast.Source, document *ast.QueryDocument, chosen *ast.OperationDefinition, reached map[string]bool, literals *literals) (string, error) {
	text := []rune(source.Input) // positions count runes
	numbering := numbering{literals: literals, text: text}
	if len(document.Operations) > 1 {
		isolate(text, document, chosen, reached)
	}
	tokens := lexer.New(source)
	var previous lexer.Token
	for {
		token, err := tokens.ReadToken()
		switch {
		case err != nil:
			return "", syntaxError(err)
		case token.Kind == lexer.EOF:
			return join(text, numbering.insertions), nil
		case token.Kind == lexer.Comment:
			continue
		case token.Kind == lexer.Equals && previous.Kind == lexer.Bang:
			text[previous.Pos.Start] = ' ' // it allows no default for a non-null variable
		case (token.Kind == lexer.String || token.Kind == lexer.BlockString) && token.Pos.End < len(text) && text[token.Pos.End] == '"':
			// The parsers disagree on where it ends, so what ran wouldn't be what was measured.
			return "", at(&token.Pos, errcode.New(errcode.Invalid, "syntax error: a quote directly follows the end of a string"))
		case token.Kind == lexer.BlockString:
			unifyLineEnds(text[token.Pos.Start:token.Pos.End])
		case token.Kind == lexer.String && strings.Contains(token.Value, "/"):
			unescapeSlashes(text[token.Pos.Start:token.Pos.End])
		}
		numbering.visit(token, previous)
		previous = token
	}
}

// insertion is text to put before a position.
type insertion struct {
	at   int
	text string
}

// join applies insertions, which are in order, and leaves out what is dropped.
func join(text []rune, insertions []insertion) string {
	var out strings.Builder
	for i, r := range text {
		for ; len(insertions) > 0 && insertions[0].at == i; insertions = insertions[1:] {
			out.WriteString(insertions[0].text)
		}
		if r != dropped {
			out.WriteRune(r)
		}
	}
	return out.String()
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

// unifyLineEnds turns CRLF and CR into LF, the one line end that graphql-go knows in a block string.
func unifyLineEnds(literal []rune) {
	for i := 0; i+1 < len(literal); i++ {
		switch {
		case literal[i] != '\r':
		case literal[i+1] == '\n':
			literal[i] = dropped
		default:
			literal[i] = '\n'
		}
	}
}
