// Embedder offloads a topic, and counts the messages in its table.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/offloader/offloader/offload"
)

func main() {
	ctx, topic := context.Background(), os.Args[3]
	service, err := offload.New(ctx, offload.Config{PulsarServiceURL: os.Args[1], PulsarWebServiceURL: os.Args[2], Topics: []string{topic}})
	if err != nil {
		log.Fatal(err)
	}
	defer service.Close()
	if err := service.RunOnce(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(count(ctx, service, topic), "messages")
}

func count(ctx context.Context, service *offload.Service, topic string) (n int) {
	for _, err := range service.Messages(ctx, topic, offload.Range{}) {
		if err != nil {
			log.Fatal(err)
		}
		n++
	}
	return n
}
