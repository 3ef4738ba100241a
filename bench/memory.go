package main

import (
	"fmt"

	"github.com/offloader/offloader/internal/settings"
	"github.com/offloader/offloader/test/workload"
)

// memory shows that the daemon's peak follows its pool's size, not the backlog's.
func memory(b *bench) error {
	defaults, err := settings.Load(settings.Sources{Offline: true})
	if err != nil {
		return err
	}
	var results []result
	for _, messages := range []int{b.messages, 10 * b.messages} {
		r, err := b.offloadWorkload(workload.Orders(), messages)
		if err != nil {
			return err
		}
		results = append(results, r)
	}
	if err := printResults("Orders, and a backlog ten times as large.", results...); err != nil {
		return err
	}
	const allowance = 200 * mebibyte
	pool, peak := defaults.Settings.Memory.Pool, max(results[0].PeakRSS, results[1].PeakRSS)
	fmt.Printf("offloader peaked at %d MiB (target under the pool's %d + %d MiB: %s)\n",
		peak/mebibyte, pool/mebibyte, allowance/mebibyte, verdict(peak < pool+allowance))
	return nil
}
