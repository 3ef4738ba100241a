package column

// Scalar is one value of a leaf, in the form that its [Buffer] holds it.
type Scalar struct {
	Word  int64
	Bytes []byte
}

// Stats describes one leaf of a file.
type Stats struct {
	Leaf Leaf
	// Slots counts values and nulls; Nulls counts the slots without a value.
	Slots, Nulls int64
	// Bounded says that Min and Max hold. They are exact and uncut. A leaf that
	// has a NaN or no value, or whose bounds were not worth finding, has none.
	Bounded  bool
	Min, Max Scalar
}
