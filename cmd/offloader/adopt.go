package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/offload"
)

func (a *app) adoptCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "adopt TOPIC",
		Short: "Seal the ledgers that another driver offloaded and the table already holds",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			topic, err := pulsar.ParseTopic(args[0])
			if err != nil {
				return err
			}
			return a.withService(command.Context(), false, func(service *offload.Service) error {
				rows := [][]any{{"PARTITION", "LEDGER", "ENTRIES", "STAND-INS", "OUTCOME"}}
				unsealed := 0
				err := service.Adopt(command.Context(), topic, func(ledger offload.Adoption) {
					log, outcome := a.log.With("partition", ledger.Partition.Index, "ledger", ledger.ID), "adopted"
					switch {
					case ledger.Fault != nil:
						unsealed, outcome = unsealed+1, "NOT SEALED"
						log.Error("cannot adopt a ledger", "error", ledger.Fault)
					case ledger.Earlier:
						outcome = "already sealed"
					default:
						log.Info("adopted a ledger")
					}
					rows = append(rows, []any{ledger.Partition.Index, ledger.ID, ledger.Entries, ledger.StandIns, outcome})
				})
				if unsealed > 0 {
					err = errors.Join(err, fmt.Errorf("%d of %d offloaded ledgers have no seal, and only the driver that offloaded them can read them",
						unsealed, len(rows)-1))
				}
				return errors.Join(a.printTable(rows), err)
			})
		},
	}
}
