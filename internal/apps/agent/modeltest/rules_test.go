package modeltest

import (
	"net/http"
	"strings"
	"testing"
)

// The stand-ins prove something only if they reject bad requests.

func TestStrictModeRules(t *testing.T) {
	const good = `{"type":"object","additionalProperties":false,"required":["a"],"properties":{"a":{"type":"string"}}}`
	if _, err := parseStrict([]byte(good)); err != nil {
		t.Fatal(err)
	}
	for _, edit := range [][2]string{
		{`"additionalProperties":false,`, ``},
		{`["a"]`, `[]`},
		{`{"type":"string"}`, `{"allOf":[{"type":"string"}]}`},
		{`{"type":"string"}`, `{"anyOf":[{"type":"object"}]}`},
		{`{"type":"string"}`, `{"type":"array"}`},
		{`{"type":"string"}`, `{"$ref":"#/$defs/none"}`},
		{`"type":"object"`, `"anyOf":[{"type":"string"}]`},
	} {
		bad := strings.Replace(good, edit[0], edit[1], 1)
		if _, err := parseStrict([]byte(bad)); err == nil {
			t.Errorf("accepted %s", bad)
		}
	}
}

func TestMessagesRules(t *testing.T) {
	const first = `{"model":"claude-sonnet-5-5","max_tokens":9,"tools":[{"type":"computer_toolset_20260801"}],
		"messages":[{"role":"user","content":[{"type":"text","text":"task"}]}`
	var req messagesRequest
	if err := strictly([]byte(first+"]}"), &req); err != nil {
		t.Fatal(err)
	}
	good := first + `,{"role":"assistant","content":[{"type":"thinking","signature":"` + req.sign(1) + `"},
		{"type":"tool_use","id":"1","toolset_name":"computer"}]},
		{"role":"user","content":[{"type":"tool_result","toolset_name":"computer","tool_use_id":"1"}]}]}`
	header := http.Header{"Anthropic-Version": {"2023-06-01"}}
	if _, _, err := checkMessages(header, []byte(good)); err != nil {
		t.Fatal(err)
	}
	for _, edit := range [][2]string{
		{`"task"`, `"an edited past"`},
		{`"tool_use_id":"1"`, `"tool_use_id":"2"`},
		{`"tool_result","toolset_name":"computer"`, `"tool_result"`},
		{`claude-sonnet-5-5`, `claude-haiku-4-5`},
		{`"max_tokens"`, `"max_output_tokens"`},
	} {
		if _, _, err := checkMessages(header, []byte(strings.Replace(good, edit[0], edit[1], 1))); err == nil {
			t.Errorf("accepted %s for %s", edit[1], edit[0])
		}
	}
}
