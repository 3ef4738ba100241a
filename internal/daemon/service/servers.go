package service

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/offloader/offloader/internal/daemon/readapi"
	"github.com/offloader/offloader/internal/pulsar/access"
	"github.com/offloader/offloader/internal/reader"
	"github.com/offloader/offloader/internal/settings"
)

// server is an HTTP service that has its port.
type server struct {
	listener net.Listener
	handler  http.Handler
	log      *slog.Logger
}

// listen takes the ports of the read service and of the stat service, or neither.
func (s *service) listen(r *reader.Reader) ([]server, error) {
	handler, err := s.readHandler(r)
	if err != nil {
		return nil, err
	}
	tlsConfig, err := readServiceTLS(s.Settings.ReadService)
	if err != nil {
		return nil, err
	}
	read, err := s.newServer("read", s.Settings.ReadService.Listener, handler)
	if err != nil {
		return nil, err
	}
	if tlsConfig != nil {
		read.listener = tls.NewListener(read.listener, tlsConfig)
	}
	if !s.Settings.StatService.Enabled {
		return []server{read}, nil
	}
	stats, err := s.newServer("stat", s.Settings.StatService.Listener, s.statHandler(r))
	if err != nil {
		return nil, errors.Join(err, read.listener.Close())
	}
	return []server{read, stats}, nil
}

func (s *service) newServer(name string, at settings.Listener, handler http.Handler) (server, error) {
	listener, err := s.Backends.Listen("tcp", at.HostPort())
	if err != nil {
		return server{}, fmt.Errorf("start the %[1]s service: %w; change %[1]sServiceAddress or %[1]sServicePort", name, err)
	}
	s.Logger.Info("listening", "service", name, "address", listener.Addr().String())
	return server{listener: listener, handler: handler, log: s.Logger}, nil
}

// serve answers until ctx ends. Requests that are under way then end too, and the
// broker makes them again.
func (s server) serve(ctx context.Context) error {
	httpServer := &http.Server{
		Handler: s.handler, ReadHeaderTimeout: 10 * time.Second,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- httpServer.Serve(s.listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if httpServer.Shutdown(grace) != nil {
		return httpServer.Close()
	}
	return nil
}

func (s *service) readHandler(r *reader.Reader) (http.Handler, error) {
	options := s.Settings.ReadService
	sealer := s.NewSealer(r)
	sealer.Topic = s.topics.find
	api := &readapi.Service{Reader: r, Sealer: countedSealer{sealer, s.topics}, Deleted: s.deletions.hint, Logger: s.Logger, Done: s.requestObserver()}
	if options.TokenFile != "" {
		// Reading it each time lets it be rotated without a restart.
		api.Token = func() (string, error) { return access.ReadToken(options.TokenFile, "readServiceTokenFile") }
		if _, err := api.Token(); err != nil {
			return nil, err
		}
	}
	return api.Handler(), nil
}

// readServiceTLS loads the certificate at each handshake, so that it can be renewed.
func readServiceTLS(options settings.ReadService) (*tls.Config, error) {
	if options.TLSCertificateFile == "" {
		return nil, nil
	}
	load := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		certificate, err := tls.LoadX509KeyPair(options.TLSCertificateFile, options.TLSKeyFile)
		if err != nil {
			return nil, fmt.Errorf("load readServiceTlsCertificateFile and readServiceTlsKeyFile: %w", err)
		}
		return &certificate, nil
	}
	_, err := load(nil)
	return &tls.Config{GetCertificate: load, MinVersion: tls.VersionTLS12}, err
}
