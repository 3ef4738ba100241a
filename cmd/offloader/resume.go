package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/offloader/offloader/internal/daemon/service"
	"github.com/offloader/offloader/internal/pulsar"
)

func (a *app) resumeCommand() *cobra.Command {
	var acceptLoss bool
	command := &cobra.Command{
		Use:   "resume TOPIC",
		Short: "Let a topic go on after another engine has deleted, changed or overwritten rows",
		Args:  oneTopic,
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			return a.withTopic(ctx, args[0], false, func(c service.Config, topic pulsar.Topic) error {
				outcome, err := c.Resume(ctx, topic, acceptLoss)
				if err == nil {
					fmt.Fprintf(a.stdout, "%s: %s\n", printable(topic.String()), outcome)
				}
				return err
			})
		},
	}
	command.Flags().BoolVar(&acceptLoss, "accept-loss", false, "go on although the table lacks messages that it had")
	return command
}
