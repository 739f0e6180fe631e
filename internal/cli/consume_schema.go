package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/internal/schema/serde"
)

// decoding is what consume turns from a schema's encoding into JSON. Keys are asked for apart, since a plain
// 64-bit key begins as a schema's id does.
type decoding struct {
	keys, values, skip bool
	registry           *serde.Registry
}

func (d *decoding) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&d.values, "decode", false, "print values as JSON, by their schemas in the registry")
	cmd.Flags().BoolVar(&d.keys, "decode-keys", false, "do the same for keys, under --format json")
	cmd.Flags().BoolVar(&d.skip, "skip-undecodable", false, "warn of a record that cannot be decoded, and go on")
	addRegistryFlag(cmd)
}

func (d *decoding) checkUsage(printsKeys bool) error {
	switch {
	case d.keys && !printsKeys:
		return usageErrorf("--decode-keys needs --format json, which prints keys")
	case d.skip && !d.keys && !d.values:
		return usageErrorf("--skip-undecodable needs --decode or --decode-keys")
	}
	return nil
}

func (d *decoding) connect(c *client) error {
	if !d.keys && !d.values {
		return nil
	}
	client, err := c.registry()
	d.registry = serde.New(client)
	return err
}

type decodedRecord struct{ key, value decodedPart }

// decodedPart is empty for a key or a value that is null, or was not to be decoded.
type decodedPart struct {
	json     json.RawMessage
	schemaID int
}

func (d *decoding) decode(ctx context.Context, record *kgo.Record) (decoded decodedRecord, err error) {
	part := "key"
	if d.keys {
		decoded.key, err = d.decodePart(ctx, record.Key)
	}
	if d.values && err == nil {
		part = "value"
		decoded.value, err = d.decodePart(ctx, record.Value)
	}
	if err != nil {
		err = fmt.Errorf("cannot decode the %s at offset %d of partition %d: %w", part, record.Offset, record.Partition, err)
	}
	return decoded, err
}

func (d *decoding) decodePart(ctx context.Context, data []byte) (part decodedPart, err error) {
	if data == nil {
		return part, nil
	}
	if part.schemaID, _, err = serde.Split(data); err == nil {
		part.json, err = d.registry.AppendJSON(ctx, nil, data)
	}
	return part, registryFailure(err)
}

// failure returns the error to stop with, or nil to pass over the record. One is never passed over for the registry's fault.
func (d *decoding) failure(ctx context.Context, p *printer, err error) error {
	switch {
	case ctx.Err() != nil:
		return errInterrupted
	case errors.Is(err, serde.ErrUnavailable):
		return err
	case !d.skip:
		return fmt.Errorf("%w; --skip-undecodable passes over such records", err)
	}
	p.remark("Warning: %v", err)
	return nil
}

func (d decodedRecord) in(out jsonRecord) jsonRecord {
	if d.key.json != nil {
		out.jsonKey = jsonKey{Key: d.key.json, KeySchemaID: &d.key.schemaID}
	}
	if d.value.json != nil {
		out.jsonValue = jsonValue{Value: d.value.json, ValueSchemaID: &d.value.schemaID}
	}
	return out
}
