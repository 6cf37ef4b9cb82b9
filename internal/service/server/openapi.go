package server

import (
	"cmp"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/agentbox/agentbox/internal/service/server/api"
)

// A Doc describes a route in /openapi.json, which is made from the routes and
// their Go types, and so cannot drift from them.
type Doc struct {
	Summary string
	// Query names the parameters, with spaces between them.
	Query string
	// Takes and Gives are a value of the type of the JSON body, a media type, or nil.
	Takes, Gives any
}

type operation struct {
	pattern string
	scope   Scope // empty if it needs no token
	Doc
}

// Describe documents a route. One that was not added by [Server.Handle] is shown
// as needing no token.
func (s *Server) Describe(pattern string, doc Doc) {
	if i := slices.IndexFunc(s.operations, func(o operation) bool { return o.pattern == pattern }); i >= 0 {
		s.operations[i].Doc = doc
	} else {
		s.operations = append(s.operations, operation{pattern: pattern, Doc: doc})
	}
}

func (s *Server) add(pattern string, scope Scope, handler Handler, doc Doc) {
	s.Handle(pattern, scope, handler)
	s.Describe(pattern, doc)
}

func (s *Server) public(pattern, summary string, handler http.HandlerFunc) {
	s.Mux.Handle(pattern, handler)
	s.Describe(pattern, Doc{Summary: summary})
}

type object = map[string]any

func (s *Server) openAPI(w http.ResponseWriter, _ *http.Request) {
	paths := map[string]object{}
	for _, o := range s.operations {
		method, path, _ := strings.Cut(strings.ReplaceAll(o.pattern, "...}", "}"), " ")
		if paths[path] == nil {
			paths[path] = object{}
		}
		paths[path][strings.ToLower(method)] = o.describe(path)
	}
	answer(w, http.StatusOK, object{
		"openapi": "3.1.0",
		"info":    object{"title": "agentbox", "version": "1", "description": "Sizes are in bytes, and lengths of time in nanoseconds unless they are text."},
		"paths":   paths,
		"components": object{
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}},
			"responses":       object{"Error": object{"description": "Why it failed", "content": content(api.Error{})}},
		},
	})
}

func (o operation) describe(path string) object {
	parameters := []object{}
	for part := range strings.SplitSeq(path, "/") {
		if name, ok := strings.CutPrefix(part, "{"); ok {
			parameters = append(parameters, object{"name": strings.TrimSuffix(name, "}"), "in": "path", "required": true, "schema": object{"type": "string"}})
		}
	}
	for name := range strings.FieldsSeq(o.Query) {
		parameters = append(parameters, object{"name": name, "in": "query", "schema": object{"type": "string"}})
	}
	success := object{"description": "Success"}
	described := object{
		"summary": cmp.Or(o.Summary, o.pattern), "parameters": parameters,
		"responses": object{"2XX": success, "default": object{"$ref": "#/components/responses/Error"}},
	}
	if o.Takes != nil {
		described["requestBody"] = object{"content": content(o.Takes)}
	}
	if o.Gives != nil {
		success["content"] = content(o.Gives)
	}
	if o.scope != "" {
		described["security"] = []object{{"token": []Scope{o.scope}}}
	}
	return described
}

func content(body any) object {
	if media, ok := body.(string); ok {
		return object{media: object{}}
	}
	schema, err := jsonschema.ForType(reflect.TypeOf(body), &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[duration](): {Types: []string{"string", "integer"}, Examples: []any{"90s"}},
		reflect.TypeFor[[]byte]():   {Type: "string", ContentEncoding: "base64"},
	}})
	if err != nil {
		schema = &jsonschema.Schema{Description: err.Error()}
	}
	return object{"application/json": object{"schema": schema}}
}
