// Cases that pass through C.
package main

/*
void in_c(void);
void back_to_go(void);
*/
import "C"

func init() {
	cases = append(cases, callsC, callsBack)
}

//go:noinline
func callsC() {
	C.in_c()
}

//go:noinline
func callsBack() {
	C.back_to_go()
}

//export calledBack
func calledBack() {
	work("callback")
}
