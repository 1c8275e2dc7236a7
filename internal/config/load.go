package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

// value is the text of a setting and where it was given.
type value struct {
	text   string
	origin string
}

// layer holds the values from one place, by the name of the setting.
type layer map[string]value

// AddFlags declares a member's flags, for Load to read once they are parsed.
func AddFlags(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.String("config", "", "read settings from this YAML `FILE`, whose keys are these flags' names")
	for _, s := range settings(new(Config)) {
		switch s.name {
		case "learner", "allow-plain-http", "plain-http-fallback":
			flags.Bool(s.name, false, s.usage)
		default:
			flags.String(s.name, s.defaultText, s.usage)
		}
	}
	flags.Lookup("peer-compression").NoOptDefVal = "zstd"
}

// EnvName returns the variable that stands for a flag.
func EnvName(flag string) string {
	return "BINRAFT_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// Parse is AddFlags and Load for the arguments of `binraft serve`, without
// variables.
func Parse(args ...string) (Config, error) {
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	AddFlags(flags)
	if err := flags.Parse(args); err != nil {
		return Config{}, err
	}
	return Load(flags, func(string) string { return "" })
}

// Load merges flags, variables, the --config file and the defaults, and checks
// the result. An empty value counts as not given.
func Load(flags *pflag.FlagSet, getenv func(string) string) (Config, error) {
	var c Config
	all := settings(&c)
	defaults, variables, given := layer{}, layer{}, layer{}
	flags.Visit(func(f *pflag.Flag) { given[f.Name] = value{f.Value.String(), "--" + f.Name} })
	for _, s := range all {
		defaults[s.name] = value{s.defaultText, "the default of --" + s.name}
		variables[s.name] = value{getenv(EnvName(s.name)), EnvName(s.name)}
	}
	var file layer
	if path := cmp.Or(given["config"].text, getenv(EnvName("config"))); path != "" {
		var err error
		if file, err = readFile(path, all); err != nil {
			return Config{}, err
		}
	}

	c.MySQLAddrDefaulted = true
	for _, l := range []layer{file, variables, given} {
		if l["mysql-addr"].text != "" || l["listen-mysql"].text != "" {
			c.MySQLAddrDefaulted = false
		}
	}
	for _, l := range []layer{defaults, file, variables, given} {
		if err := l.apply(all); err != nil {
			return Config{}, err
		}
	}
	if err := c.loadTokens(); err != nil {
		return Config{}, err
	}
	c.fillDerived()
	if err := c.check(); err != nil {
		return Config{}, err
	}
	return c, nil
}

func (c *Config) loadTokens() (err error) {
	switch {
	case c.TokenFile != "" && c.Token != "":
		return errors.New("--token and --token-file are both set, by flag, variable or key: keep one")
	case c.TokenFile != "":
		if c.Tokens, err = ReadTokens(c.TokenFile); err != nil {
			return err
		}
		c.Token = c.Tokens[len(c.Tokens)-1]
	case c.Token != "":
		c.Tokens = []string{c.Token}
	}
	return nil
}

func (l layer) apply(all []setting) error {
	if a, b := l["retain-size"], l["reserve-data-size"]; a.text != "" && b.text != "" {
		return fmt.Errorf("%s and %s set the same thing: keep one", a.origin, b.origin)
	}
	for _, s := range all {
		v := l[s.name]
		text := strings.TrimSpace(v.text)
		if text == "" {
			continue
		}
		err := s.set(text)
		switch {
		case err == nil:
		case strings.HasSuffix(s.name, "token") || s.name == "archive" || strings.Contains(text, "@"): // a URL may hold a password
			return fmt.Errorf("%s: %w", v.origin, err)
		default:
			return fmt.Errorf("%s is %.200q: %w", v.origin, text, err)
		}
	}
	return nil
}
