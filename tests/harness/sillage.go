package harness

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
)

// Start runs the real binary on free loopback ports, and returns when it is ready.
func Start(options Options) (*Broker, error) {
	b, err := newSillage(options)
	if err != nil {
		return nil, err
	}
	b.configure(options)
	if err := b.start(); err != nil {
		return nil, err
	}
	return b, nil
}

func newSillage(options Options) (*Broker, error) {
	binary := options.Binary
	if binary == "" {
		var err error
		if binary, err = Binary(); err != nil {
			return nil, err
		}
	}
	b, err := newBroker(options)
	if err != nil {
		return nil, err
	}
	if b.HTTPAddr, err = FreeAddr(); err != nil {
		return nil, err
	}
	b.argv = []string{binary, "serve", "--data-dir", b.DataDir, "--http", b.HTTPAddr}
	b.ready = b.probeReadyz
	if len(options.Listeners) == 0 {
		b.AddArgs("--listen", b.Addr)
		return b, nil
	}
	listeners, err := b.addListeners(options.Listeners)
	b.configure(Options{Settings: listeners})
	return b, err
}

func (b *Broker) configure(options Options) {
	for _, setting := range settingLines(options.Settings) {
		b.AddArgs("--set", setting)
	}
	b.AddArgs(options.Args...)
	b.env = options.Env
}

func settingLines(settings map[string]string) []string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		lines = append(lines, name+"="+settings[name])
	}
	return lines
}

func (b *Broker) probeReadyz(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+b.HTTPAddr+"/readyz", nil)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("/readyz answers %s", response.Status)
	}
	return nil
}
