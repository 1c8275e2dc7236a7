package types

// Override applies a request's field to a setting, unless the request left it out.
func Override[T any](setting, given *T) {
	if given != nil {
		*setting = *given
	}
}
