package main

import (
	"fmt"

	"github.com/offloader/offloader/test/workload"
)

// ingest compares the daemon with the baselines on orders. The daemon pays for
// its whole process; the baselines are spared their start and first quarter.
func ingest(b *bench) error {
	orders, err := b.backlog(workload.Orders(), b.messages)
	if err != nil {
		return err
	}
	var results []result
	for _, contender := range []func(backlog) (result, error){b.offload, b.javaBaseline, b.pythonBaseline} {
		r, err := contender(orders)
		if err != nil {
			return err
		}
		results = append(results, r)
	}
	if err := printResults("Orders to local disk. Only offloader stores the messages' metadata.", results...); err != nil {
		return err
	}
	const target = 4
	ours, java, python := results[0], results[1], results[2]
	overJava := ours.rate() / java.warmRate
	fmt.Printf("offloader has %.1f times the warmed Java baseline's rows per CPU-second (target %d: %s)\n",
		overJava, target, verdict(overJava >= target))
	fmt.Printf("offloader has %.1f times the warmed Python baseline's\n", ours.rate()/python.warmRate)
	if b.messages < headlineMessages {
		fmt.Println("A JVM does not warm up on a small backlog, so this comparison flatters offloader.")
	}
	return nil
}
