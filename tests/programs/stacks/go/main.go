// Works in known chains, each under a thread name of its own.
package main

import (
	"runtime"
	"syscall"
	"time"
	"unsafe"
)

var cases = []func(){plain, clock, collects}
var kept []*[64]int

//go:noinline
func rename(name string) {
	text := append([]byte(name), 0)
	syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_NAME, uintptr(unsafe.Pointer(&text[0])), 0)
}

//go:noinline
func leaf(value int) int {
	return value + 1
}

//go:noinline
func framed(value int) int {
	return leaf(value) + 1
}

//go:noinline
func work(name string) {
	rename(name)
	for turn := 0; turn < 40000000; {
		turn = framed(turn)
	}
	rename("between")
}

//go:noinline
func plain() {
	work("go")
}

// The runtime calls the vDSO on another stack.
//
//go:noinline
func clock() {
	rename("clock")
	for turn := 0; turn < 1000000; turn++ {
		time.Now()
	}
	rename("between")
}

// Keeps the collector, the scheduler and their signals busy.
//
//go:noinline
func collects() {
	for turn := 0; turn < 300000; turn++ {
		kept = append(kept[:len(kept)%20000], new([64]int))
	}
}

func main() {
	runtime.LockOSThread()
	for _, run := range cases {
		run()
	}
}
