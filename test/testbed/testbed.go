// Package testbed runs the real things that the tests, the demo and the
// benchmark work against: a Pulsar broker, other people's clients and table
// readers, and the daemon itself.
//
// It installs what it needs on first use, under .cache in the repository.
// Every server listens on loopback only. Functions return errors; those that
// take a testing.TB fail the test instead, and clean up after it.
package testbed

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"
)

// Patience is how long the test bed waits for anything. It is generous because
// a small CI machine runs several JVMs at once.
const Patience = 5 * time.Minute

var root = sync.OnceValue(func() string {
	dir, err := os.Getwd()
	for err == nil {
		if _, missing := os.Stat(filepath.Join(dir, "go.mod")); missing == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			err = errors.New("no go.mod above the working directory")
		}
		dir = filepath.Dir(dir)
	}
	panic(fmt.Sprintf("testbed must run inside the repository: %v", err))
})

// Root returns the repository's root, joined with any path elements given.
func Root(elem ...string) string {
	return filepath.Join(root(), filepath.Join(elem...))
}

// Ports come from below the kernel's ephemeral range, so that no outgoing
// connection takes one while its server is starting or restarting.
const firstPort, portCount = 15000, 15000

// reservations keeps a UDP socket open on each port that was given, until the process ends. Several
// packages are tested at once, and another could otherwise take the port while its server is down.
var reservations sync.Map

// FreePort returns a loopback TCP port that nothing listens on, and that no
// running process has been given before.
func FreePort() (int, error) {
	var err error
	for range 1000 {
		port := firstPort + rand.IntN(portCount)
		var reservation net.PacketConn
		if reservation, err = net.ListenPacket("udp", loopback(port)); err != nil {
			continue
		}
		reservations.Store(port, reservation)
		var listener net.Listener
		if listener, err = net.Listen("tcp", loopback(port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, errors.Join(errors.New("no free loopback port"), err)
}

func freePorts(ports ...*int) (err error) {
	for _, port := range ports {
		if *port, err = FreePort(); err != nil {
			return err
		}
	}
	return nil
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// Poll calls check until it returns nil. After timeout it returns the last error.
func Poll(timeout time.Duration, check func() error) error {
	deadline := time.Now().Add(timeout)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("still after %v: %w", timeout, err)
		}
		time.Sleep(pause)
	}
}

// Eventually fails the test unless check returns nil within Patience.
func Eventually(tb testing.TB, check func() error) {
	tb.Helper()
	Check(tb, Poll(Patience, check))
}

// Check fails the test if err is not nil.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// StatusError is an HTTP answer outside 2xx.
type StatusError struct {
	Request string
	Status  int
	Body    string
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("%s: status %d: %s", e.Request, e.Status, e.Body)
}

// Keep-alive is off, so that no request reuses a connection to a server that has been killed.
var httpClient = &http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}

// send makes a request, with the bearer token unless that is empty.
func send(method, url, token string, body io.Reader) ([]byte, error) {
	request, err := http.NewRequest(method, url, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return answerTo(request)
}

// answerTo returns the body of a request's answer, or a [*StatusError].
func answerTo(request *http.Request) ([]byte, error) {
	response, err := httpClient.Do(request)
	if err != nil {
		return nil, err
	}
	answer, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		return nil, &StatusError{request.Method + " " + request.URL.String(), response.StatusCode, string(answer)}
	}
	return answer, nil
}
