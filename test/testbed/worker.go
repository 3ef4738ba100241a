package testbed

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"
)

// worker is a program that answers each line of JSON with one line of JSON.
// Interpreters start slowly, so one serves this whole process: it starts on
// the first call, again after a crash, and ends when its input closes.
type worker struct {
	name    string
	command func() (*exec.Cmd, error)

	mu       sync.Mutex
	process  *Process
	requests io.Writer
	output   *os.File
	answers  *json.Decoder
}

func pythonWorker(script string) *worker {
	return &worker{name: script, command: func() (*exec.Cmd, error) {
		python, err := Python()
		cmd := exec.Command(python, Root("test", "clients", "python", script+".py"))
		cmd.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true")
		return cmd, err
	}}
}

// call runs one operation and decodes its outcome into result, unless that is nil.
func (w *worker) call(operation string, arguments, result any) error {
	request, err := json.Marshal(map[string]any{"operation": operation, "arguments": arguments})
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.process == nil {
		if err := w.start(); err != nil {
			return err
		}
	}
	answer := struct {
		Result any
		Error  string
	}{Result: result}
	watchdog := time.AfterFunc(Patience, w.process.Kill)
	defer watchdog.Stop()
	if _, err = w.requests.Write(append(request, '\n')); err == nil {
		err = w.answers.Decode(&answer)
	}
	if err != nil {
		w.process.Kill()
		err = w.process.failure(fmt.Errorf("no answer to %s: %w", operation, err))
		w.process = nil
		return errors.Join(err, w.output.Close())
	}
	if answer.Error != "" {
		return fmt.Errorf("%s: %s: %s", w.name, operation, answer.Error)
	}
	return nil
}

func (w *worker) start() error {
	cmd, err := w.command()
	if err != nil {
		return err
	}
	logs := Root(".cache", "logs")
	if err = os.MkdirAll(logs, 0o755); err != nil {
		return err
	}
	logFile := filepath.Join(logs, filepath.Base(os.Args[0])+"-"+w.name+".log")
	if err = os.WriteFile(logFile, nil, 0o644); err != nil {
		return err
	}
	if w.requests, err = cmd.StdinPipe(); err != nil {
		return err
	}
	output, childOutput, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = childOutput.Close() }() // the child has its own descriptor
	cmd.Stdout = childOutput
	if w.process, err = StartProcess(cmd, logFile); err != nil {
		return errors.Join(err, output.Close())
	}
	w.output, w.answers = output, json.NewDecoder(output)
	w.answers.UseNumber()
	return nil
}
