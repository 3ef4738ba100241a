// Package zstdcodec makes the Zstandard codecs that are pooled or shared.
//
// Such a codec outlives its first user, and holds a channel. One that is made inside
// a testing/synctest bubble would crash the process when it is next used outside.
package zstdcodec

import (
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"
)

var (
	delegated atomic.Bool
	orders    = make(chan func())
	filled    = make(chan struct{})
)

// AllowBubbles has every later codec made on a goroutine of this package. It must be
// called outside any bubble.
var AllowBubbles = sync.OnceFunc(func() {
	go func() {
		for order := range orders {
			order()
			filled <- struct{}{}
		}
	}()
	delegated.Store(true)
})

func construct(order func()) {
	if !delegated.Load() {
		order()
		return
	}
	orders <- order
	<-filled
}

// NewEncoder returns an encoder for EncodeAll.
func NewEncoder(options ...zstd.EOption) (encoder *zstd.Encoder, err error) {
	construct(func() {
		if encoder, err = zstd.NewWriter(nil, options...); err == nil {
			encoder.EncodeAll([]byte{0}, nil) // it makes its channel on first use
		}
	})
	return encoder, err
}

// NewDecoder returns a decoder with no input yet.
func NewDecoder(options ...zstd.DOption) (decoder *zstd.Decoder, err error) {
	construct(func() { decoder, err = zstd.NewReader(nil, options...) })
	return decoder, err
}
