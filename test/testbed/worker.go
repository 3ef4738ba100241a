package testbed

import (
	"bytes"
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

// worker is a program that answers each line of JSON with one line of JSON, in
// any order. Interpreters start slowly, so one serves this whole process: it
// starts on the first call, again after a crash, and ends when its input closes.
type worker struct {
	name    string
	command func() (*exec.Cmd, error)

	mu       sync.Mutex
	process  *Process
	requests *json.Encoder
	lastID   int
	waiting  sync.Map // request id to chan answer
}

type answer struct {
	ID     int
	Result json.RawMessage
	Error  string
}

func pythonWorker(script string) *worker {
	return &worker{name: script, command: func() (*exec.Cmd, error) {
		python, err := Python()
		cmd := exec.Command(python, Root("test", "clients", "python", script+".py"))
		// gofakes3 answers a request for a range with the checksum of the whole object.
		cmd.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true", "AWS_RESPONSE_CHECKSUM_VALIDATION=when_required")
		return cmd, err
	}}
}

// call runs one operation and decodes its outcome into result, unless that is nil.
func (w *worker) call(operation string, arguments, result any) error {
	answered := make(chan answer, 1)
	process, err := w.request(operation, arguments, answered)
	if err != nil {
		return fmt.Errorf("%s: %s: %w", w.name, operation, err)
	}
	select {
	case a := <-answered:
		if a.Error != "" {
			return fmt.Errorf("%s: %s: %s", w.name, operation, a.Error)
		}
		if result == nil {
			return nil
		}
		decoder := json.NewDecoder(bytes.NewReader(a.Result))
		decoder.UseNumber()
		return decoder.Decode(result)
	case <-process.Exited():
	case <-time.After(2 * Patience): // longer than any wait of the worker's own
		process.Kill()
	}
	return process.failure(errors.New("no answer to " + operation))
}

func (w *worker) request(operation string, arguments any, answered chan answer) (*Process, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.process == nil || !w.process.Running() {
		if err := w.start(); err != nil {
			return nil, err
		}
	}
	w.lastID++
	w.waiting.Store(w.lastID, answered)
	return w.process, w.requests.Encode(map[string]any{"id": w.lastID, "operation": operation, "arguments": arguments})
}

func (w *worker) start() error {
	cmd, err := w.command()
	if err != nil {
		return err
	}
	logFile := Root(".cache", "logs", filepath.Base(os.Args[0])+"-"+w.name+".log")
	if err = errors.Join(os.MkdirAll(filepath.Dir(logFile), 0o755), os.WriteFile(logFile, nil, 0o644)); err != nil {
		return err
	}
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if w.process, err = StartProcess(cmd, logFile); err != nil {
		return err
	}
	w.requests = json.NewEncoder(input)
	go w.deliver(output, w.process)
	return nil
}

// deliver hands answers to their callers, until the worker ends or garbles one.
func (w *worker) deliver(output io.Reader, process *Process) {
	defer process.Kill()
	for answers := json.NewDecoder(output); ; {
		var a answer
		if answers.Decode(&a) != nil {
			return
		}
		if answered, ok := w.waiting.LoadAndDelete(a.ID); ok {
			answered.(chan answer) <- a
		}
	}
}
