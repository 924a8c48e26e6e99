package main

import "os"

var total int

func inner(step int) {
	total += step * step
}

func middle(step int) {
	inner(step + 1)
	total ^= step
}

//go:noinline
func outer(rounds int) {
	for step := 0; step < rounds; step++ {
		middle(step)
	}
}

func main() {
	outer(len(os.Args))
}
