package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/offloader/offloader/internal/daemon/service"
	"github.com/offloader/offloader/internal/daemon/upkeep"
	"github.com/offloader/offloader/internal/pulsar"
)

func (a *app) compactCommand() *cobra.Command {
	var dryRun bool
	command := &cobra.Command{
		Use:   "compact TOPIC",
		Short: "Merge all of a table's small files, and delete the files that have expired",
		Long: `Merge all of a table's small files, and delete the files that have expired.

The daemon does this by itself, a little at a time. It is safe to do both at once.
No row is removed: that takes two answers from the broker, deleteGracePeriod apart.`,
		Args: oneTopic,
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			return a.withTopic(ctx, args[0], true, func(c service.Config, topic pulsar.Topic) error {
				pass, err := c.OpenPass(ctx, topic)
				if err != nil {
					return err
				}
				if err := pass.Writer.Table().Snapshot().Unwritable(); err != nil {
					return err
				}
				bar := newProgressBar(a.stderr)
				pass.DryRun, pass.Progress = dryRun, bar.show
				_, err = pass.Compact(ctx, true)
				bar.clear()
				err = errors.Join(err, pass.Tidy(ctx))
				a.printSummary(pass.Done, dryRun)
				return err
			})
		},
	}
	command.Flags().BoolVar(&dryRun, "dry-run", false, "say what would be done, and change nothing")
	return command
}

func (a *app) printSummary(done upkeep.Summary, dryRun bool) {
	merged, deleted := "merged", "deleted"
	if dryRun {
		merged, deleted = "would merge", "would delete"
	}
	fmt.Fprintf(a.stdout, "%s %d files into %d, of %d bytes\n", merged, done.Merged, done.Written, done.WrittenBytes)
	fmt.Fprintf(a.stdout, "%s %d data files and %d log files, of %d bytes\n", deleted, done.DataFiles, done.LogFiles, done.Bytes)
}
