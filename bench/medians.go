package main

import (
	"cmp"
	"slices"
)

// rounds is how often a short run is made, since single ones stray by a tenth or more.
const rounds = 5

// medians makes the runs in turn, so that a slow spell of the machine touches all
// alike, and returns the median outcome of each by some measure.
func medians[T any](measure func(T) float64, runs ...func() (T, error)) (middle []T, err error) {
	outcomes := make([][rounds]T, len(runs))
	for round := range rounds {
		for i, run := range runs {
			if outcomes[i][round], err = run(); err != nil {
				return nil, err
			}
		}
	}
	for _, own := range outcomes {
		slices.SortFunc(own[:], func(a, b T) int { return cmp.Compare(measure(a), measure(b)) })
		middle = append(middle, own[rounds/2])
	}
	return middle, nil
}

func itself(figure float64) float64 { return figure }
