package main

import (
	"strings"
	"testing"
)

func TestAWrongResultIsReported(t *testing.T) {
	a, b := row{Auction: 1}, row{Auction: 2}
	want := rows{a: 1, b: 1}
	if err := (rows{a: 1, b: 1}).differenceFrom(want); err != nil {
		t.Error(err)
	}
	for verdict, got := range map[string]rows{
		"1 results are missing and 0 too many": {a: 1},
		"0 results are missing and 1 too many": {a: 2, b: 1},
		"1 results are missing and 1 too many": {a: 1, {Auction: 2, Price: 1}: 1},
	} {
		if err := got.differenceFrom(want); err == nil || !strings.HasPrefix(err.Error(), verdict) {
			t.Errorf("%v: got %v, want %s", got, err, verdict)
		}
	}
}
