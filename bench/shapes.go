package main

import (
	"slices"

	"github.com/offloader/offloader/test/workload"
)

// shapes shows how far the daemon's speed depends on the shape of the messages.
func shapes(b *bench) error {
	var results []result
	for _, shape := range []struct {
		workload workload.Workload
		messages int
	}{
		{workload.UnbatchedOrders(), b.messages / 4},
		{workload.Wide(), b.messages / 10},
	} {
		ours, err := b.offloadWorkload(shape.workload, shape.messages)
		if err != nil {
			return err
		}
		java, err := b.javaBaseline(ours.backlog)
		if err != nil {
			return err
		}
		results = append(results, ours, java)
	}
	opaque, err := b.offloadWorkload(workload.Opaque(), b.messages/400)
	if err != nil {
		return err
	}
	if err := printResults("Orders one per entry, records of 200 fields, and opaque values of 64 KiB.", append(results, opaque)...); err != nil {
		return err
	}
	for pair := range slices.Chunk(results, 2) {
		printAtLeast("Rows per CPU-second on "+pair[0].name+", over the warmed Java baseline's", pair[0].rate()/pair[1].warmRate, 1)
	}
	return nil
}
