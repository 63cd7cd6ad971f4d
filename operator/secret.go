package operator

import "reflect"

// Secret marks a string, anywhere in what [Controller.Values] returns, as one to
// mask in status, events and logs. The chart sees a plain string.
type Secret string

// secretsIn finds each Secret in a value that has been encoded as JSON, and so has no cycle there.
func secretsIn(value reflect.Value) []string {
	var secrets []string
	switch value.Kind() {
	case reflect.String:
		if value.Type() == reflect.TypeFor[Secret]() {
			secrets = append(secrets, value.String())
		}
	case reflect.Pointer, reflect.Interface:
		secrets = secretsIn(value.Elem())
	case reflect.Map, reflect.Slice, reflect.Array:
		for _, element := range value.Seq2() {
			secrets = append(secrets, secretsIn(element)...)
		}
	case reflect.Struct:
		for field, content := range value.Fields() {
			if (field.IsExported() || field.Anonymous) && field.Tag.Get("json") != "-" {
				secrets = append(secrets, secretsIn(content)...)
			}
		}
	default:
	}
	return secrets
}
