package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

// choice is a flag that takes one of a few words.
type choice[T ~string] struct {
	value   *T
	allowed []T
}

func oneOf[T ~string](value *T, allowed ...T) choice[T] { return choice[T]{value, allowed} }

func (c choice[T]) String() string { return string(*c.value) }

func (c choice[T]) Set(text string) error {
	if !slices.Contains(c.allowed, T(text)) {
		return fmt.Errorf("must be one of %s", c.Type())
	}
	*c.value = T(text)
	return nil
}

func (c choice[T]) Type() string {
	words := make([]string, len(c.allowed))
	for i, word := range c.allowed {
		words[i] = string(word)
	}
	return strings.Join(words, "|")
}

// number is a flag that takes a decimal number within bounds, and may be left out.
type number struct {
	least, most int64
	value       int64
	set         bool
}

func (n *number) Type() string { return "N" }

func (n *number) String() string {
	if !n.set {
		return ""
	}
	return strconv.FormatInt(n.value, 10)
}

func (n *number) Set(text string) error {
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil || value < n.least || value > n.most {
		return fmt.Errorf("must be a whole number from %d to %d", n.least, n.most)
	}
	n.value, n.set = value, true
	return nil
}

func (n *number) or(fallback int64) int64 {
	if !n.set {
		return fallback
	}
	return n.value
}

func addPartitionFlag(cmd *cobra.Command, usage string) *number {
	partition := &number{most: math.MaxInt32}
	cmd.Flags().Var(partition, "partition", usage)
	return partition
}

// pairs is a repeatable key=value flag. A value may hold commas and equals signs.
type pairs []pair

type pair struct{ key, value string }

func (p *pairs) Type() string   { return "key=value" }
func (p *pairs) String() string { return "" }

func (p *pairs) Set(text string) error {
	key, value, ok := strings.Cut(text, "=")
	if !ok || key == "" {
		return errors.New("must be key=value")
	}
	*p = append(*p, pair{key, value})
	return nil
}
