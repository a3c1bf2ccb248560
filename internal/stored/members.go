package stored

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
)

// members are those of a JSON object that this release does not know. A later release may add members to a format,
// and must find them again after this one has written the object, as it does during a rolling upgrade.
type members map[string]json.RawMessage

// unmarshalKeeping reads an object into a struct, and keeps the members that the struct has no field for.
func unmarshalKeeping[T any](data []byte, known *T, unknown *members) error {
	err := errors.Join(json.Unmarshal(data, known), json.Unmarshal(data, unknown))
	for field := range reflect.TypeFor[T]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		delete(*unknown, name)
	}
	return err
}

// marshalWith writes a struct that has at least one member, followed by the unknown ones.
func marshalWith[T any](known T, unknown members) ([]byte, error) {
	data, err := json.Marshal(known)
	if err != nil || len(unknown) == 0 {
		return data, err
	}
	more, err := json.Marshal(unknown)
	if err != nil {
		return nil, err
	}
	return append(append(data[:len(data)-1], ','), more[1:]...), nil
}
