package types

import (
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"binraft/internal/address"
)

// The checks in this file never quote their input, which may be a misplaced password.

const (
	maxMemberName = 64
	maxHoldName   = 200
	maxUserName   = 32 // MySQL's limit, in characters
)

// CheckMemberName reports whether name can name a member.
func CheckMemberName(name string) error {
	if len(name) > maxMemberName || !address.IsPlainWord(name) {
		return errors.New("want 1 to 64 letters, digits, '.', '_' or '-', not starting with '.' or '-'")
	}
	return nil
}

// CheckUserName reports whether name can name an account of the MySQL port.
func CheckUserName(name string) error {
	if name == "" || !utf8.ValidString(name) || utf8.RuneCountInString(name) > maxUserName ||
		strings.ContainsFunc(name, unicode.IsControl) || strings.Contains(name, "/") || name != strings.TrimSpace(name) {
		return errors.New("want 1 to 32 characters, with no slash, no control character and no space at either end")
	}
	return nil
}

// CheckHoldName reports whether name can name a hold.
func CheckHoldName(name string) error {
	if name == "" || len(name) > maxHoldName || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return errors.New("want 1 to 200 bytes of UTF-8, with no control character")
	}
	return nil
}
