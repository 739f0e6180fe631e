// Command scale checks how one broker bears many partitions, tenfold growth and a long run, and exits
// with 1 if it falls short. It is a tool for this repository. docs/scale.md describes the method.
//
//	go run ./tests/scale partitions
//	go run ./tests/scale growth
//	go run ./tests/scale soak
//
// It is not offered to other programs as a package.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"syscall"
)

// maxDescriptors is the limit on open files of every broker that is started here.
const maxDescriptors = 4096

// A check declares its flags, and returns the function that runs it.
type check func(*flag.FlagSet) func(context.Context) (report, error)

var checks = map[string]check{"partitions": partitionsCheck, "growth": growthCheck, "soak": soakCheck}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 || checks[os.Args[1]] == nil {
		log.Print("usage: scale partitions|growth|soak [flags]")
		os.Exit(2)
	}
	flags := flag.NewFlagSet(os.Args[1], flag.ExitOnError)
	run := checks[os.Args[1]](flags)
	if _ = flags.Parse(os.Args[2:]); flags.NArg() > 0 { // A wrong flag exits by itself.
		log.Printf("unexpected argument %q", flags.Arg(0))
		os.Exit(2)
	}
	if runtime.GOOS != "linux" {
		log.Fatal("the checks need Linux, to read the broker's CPU time and memory")
	}
	// Brokers inherit the hard limit, which they cannot raise.
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: maxDescriptors, Max: maxDescriptors}); err != nil {
		log.Fatalf("set the limit on open files to %d: %v", maxDescriptors, err)
	}
	findings, err := run(context.Background())
	if len(findings) > 0 {
		fmt.Print(findings)
	}
	if err != nil {
		log.Fatal(err)
	}
	if !findings.passed() {
		log.Fatal("The broker falls short.")
	}
}
