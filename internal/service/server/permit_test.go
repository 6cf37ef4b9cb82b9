package server

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/service/server/api"
)

// A futureOrder is an order as it may be once fields have been added at every level.
type futureOrder struct {
	Order
	Snapshot string `json:"snapshot,omitempty"`
	Untagged bool
	Nested   *struct {
		Docker bool `json:"docker"`
	} `json:"nested"`
	Limits struct {
		agentbox.Limits
		GPUs int `json:"gpus"`
	} `json:"limits"`
	Network struct {
		agentbox.Network
		Peers map[string]string `json:"peers"`
	} `json:"network"`
	Image struct {
		agentbox.Image
		Dockerfile []byte `json:"dockerfile"`
	} `json:"image"`
}

func TestANewFieldIsClosedUntilItIsListed(t *testing.T) {
	for field, set := range map[string]func(*futureOrder){
		"":                 func(o *futureOrder) { o.Task, o.Limits.CPUs, o.Network.Allow = "open", 1, []string{"a.test"} },
		"snapshot":         func(o *futureOrder) { o.Snapshot = "another's" },
		"Untagged":         func(o *futureOrder) { o.Untagged = true },
		"limits.gpus":      func(o *futureOrder) { o.Limits.GPUs = 1 },
		"network.peers":    func(o *futureOrder) { o.Network.Peers = map[string]string{"a": ""} },
		"image.dockerfile": func(o *futureOrder) { o.Image.Dockerfile = []byte("FROM a") },
		"nested.docker": func(o *futureOrder) {
			reflect.ValueOf(&o.Nested).Elem().Set(reflect.New(reflect.TypeOf(o.Nested).Elem()))
			o.Nested.Docker = true
		},
	} {
		var order futureOrder
		set(&order)
		err := checkFields(reflect.ValueOf(order), "")
		if field == "" && err != nil || field != "" && (!errors.Is(err, api.ErrForbidden) || !strings.Contains(err.Error(), "the field "+field+" ")) {
			t.Errorf("%q: got %v", field, err)
		}
	}
}

// An entry that names no field would open one that is given that name later.
func TestEveryOpenFieldExistsAndHoldsNoStruct(t *testing.T) {
	plain := map[string]bool{}
	var walk func(reflect.Type, string)
	walk = func(typ reflect.Type, path string) {
		switch typ.Kind() {
		case reflect.Pointer:
			walk(typ.Elem(), path)
		case reflect.Struct:
			for field := range typ.Fields() {
				walk(field.Type, fieldPath(path, field))
			}
		case reflect.Slice, reflect.Map:
			plain[path] = typ.Elem().Kind() == reflect.String
		default:
			plain[path] = true
		}
	}
	walk(reflect.TypeFor[Order](), "")
	for _, field := range openFields {
		if !plain[field] {
			t.Errorf("%s is no field of an order, or has fields of its own", field)
		}
	}
}
