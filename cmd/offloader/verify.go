package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/offload"
)

func (a *app) verifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "verify TOPIC",
		Short: "Rebuild all that is stored of a topic and check it, against the broker too",
		Args:  oneTopic,
		RunE: func(command *cobra.Command, args []string) error {
			topic, err := pulsar.ParseTopic(args[0])
			if err != nil {
				return err
			}
			return a.withService(command.Context(), true, func(service *offload.Service) error {
				results, err := service.Verify(command.Context(), topic)
				if err != nil {
					return err
				}
				rows := [][]any{{"PARTITION", "POSITION", "MESSAGES", "SEALED LEDGERS", "ENTRIES COMPARED WITH BROKER", "GAPS", "FAULTS"}}
				var faults []error
				for _, r := range results {
					rows = append(rows, []any{r.Partition, r.Position, r.Messages, r.Sealed, r.Compared, r.Gaps, len(r.Faults)})
					faults = append(faults, r.Faults...)
				}
				return errors.Join(a.printTable(rows), errors.Join(faults...))
			})
		},
	}
}
