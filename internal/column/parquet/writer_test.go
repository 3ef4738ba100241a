package parquet

import (
	"math/rand/v2"
	"testing"
)

func TestArrowReadsWhatWeWrite(t *testing.T) {
	eachSample(t, 120, func(t *testing.T, _ *rand.Rand, s sample) {
		expectArrowReads(t, s.file, s.rows)
	})
}
