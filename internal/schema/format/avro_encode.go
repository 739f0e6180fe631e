package format

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

func (s *avroSchema) AppendPayload(dst, document []byte) ([]byte, error) {
	value, err := readJSON(document)
	if err != nil {
		return nil, err
	}
	e := avroEncoder{out: dst, start: len(dst)}
	if err := e.encode(s.root, value); err != nil {
		return nil, err
	}
	return e.out, nil
}

// avroEncoder turns JSON into a payload. It tries the branches of a union in turn, so it counts its steps.
type avroEncoder struct {
	out                 []byte
	start, steps, depth int
	// ofDefault is set inside a field's default, which is in Avro's own JSON: no logical types, and a character for each byte.
	ofDefault bool
}

func (e *avroEncoder) encode(t *avroType, value any) (err error) {
	const bytesPerStep = 256
	text, _ := value.(string)
	if e.steps += 1 + len(text)/bytesPerStep; e.steps > maxDocumentSteps {
		return errTooComplex
	}
	switch t.kind {
	case "union":
		err = e.union(t, value)
	case "record", "array", "map":
		if e.depth++; e.depth > maxDepth {
			return errTooDeep
		}
		err = e.container(t, value)
		e.depth--
	case "int", "long":
		err = e.integer(t, value)
	case "bytes", "fixed":
		err = e.bytes(t, value)
	default:
		err = e.scalar(t, value)
	}
	if err == nil && len(e.out)-e.start > maxDocumentBytes {
		return errTooLarge
	}
	return err
}

func (e *avroEncoder) long(value int) { e.out = binary.AppendVarint(e.out, int64(value)) }

func (e *avroEncoder) string(text string) {
	e.long(len(text))
	e.out = append(e.out, text...)
}

// symbolsPerStep charges for the library's search through an enum, which it makes for each symbol in a default.
const symbolsPerStep = 64

// scalar may leave output behind when it fails, as all the methods may.
func (e *avroEncoder) scalar(t *avroType, value any) error {
	switch t.kind {
	case "boolean":
		truth, err := readAs[bool](value, "true or false")
		if e.out = append(e.out, 0); truth {
			e.out[len(e.out)-1] = 1
		}
		return err
	case "float":
		number, err := readFloat(value, 32)
		e.out = binary.LittleEndian.AppendUint32(e.out, math.Float32bits(float32(number)))
		return err
	case "double":
		number, err := readFloat(value, 64)
		e.out = binary.LittleEndian.AppendUint64(e.out, math.Float64bits(number))
		return err
	case "string":
		text, err := readAs[string](value, "a string")
		e.string(text)
		return err
	case "enum":
		symbol, _ := value.(string)
		if !t.has(symbol) {
			return mismatch(value, "a symbol of "+t.String())
		}
		if e.long(t.position[symbol]); e.ofDefault {
			e.steps += t.position[symbol] / symbolsPerStep
		}
	case "null":
		if value != nil {
			return mismatch(value, "null")
		}
	}
	return nil
}

func (e *avroEncoder) integer(t *avroType, value any) (err error) {
	var number int64
	clock, isClock := t.logical.(avroClock)
	switch text, isText := value.(string); {
	case isClock && isText && !e.ofDefault:
		number, err = clock.read(text)
	case t.kind == "int":
		number, err = readInt(value, 32)
	default:
		number, err = readInt(value, 64)
	}
	e.out = binary.AppendVarint(e.out, number)
	return err
}

func (e *avroEncoder) bytes(t *avroType, value any) (err error) {
	size := -1
	if t.kind == "fixed" {
		size = t.size
	}
	var data []byte
	switch logical, isLogical := t.logical.(avroBinaryLogical); {
	case e.ofDefault:
		data, err = readLatin1(value)
	case isLogical:
		data, err = logical.read(value, size)
	default:
		data, err = readBase64(value)
	}
	if size < 0 {
		e.long(len(data))
	} else if err == nil && len(data) != size {
		return fmt.Errorf("it has %d bytes, and %s has %d", len(data), t, size)
	}
	e.out = append(e.out, data...)
	return err
}

func readLatin1(value any) ([]byte, error) {
	text, err := readAs[string](value, "a string")
	var data []byte
	for _, r := range text {
		if r > math.MaxUint8 {
			return nil, mismatch(value, "a character for each byte")
		}
		data = append(data, byte(r))
	}
	return data, err
}

func (e *avroEncoder) container(t *avroType, value any) error {
	if t.kind == "array" {
		items, err := readAs[[]any](value, "an array")
		e.beginBlock(len(items))
		for i := 0; i < len(items) && err == nil; i++ {
			err = inItem(i, e.encode(t.element, items[i]))
		}
		e.long(0)
		return err
	}
	object, err := readAs[map[string]any](value, "an object")
	if e.steps += len(object); err != nil {
		return err
	}
	if t.kind == "record" {
		return e.record(t, object)
	}
	e.beginBlock(len(object))
	for _, key := range sortedKeys(object) {
		e.string(key)
		if err := e.encode(t.element, object[key]); err != nil {
			return inField(key, err)
		}
	}
	e.long(0)
	return nil
}

func (e *avroEncoder) beginBlock(count int) {
	if count > 0 {
		e.long(count)
	}
}

func (e *avroEncoder) record(t *avroType, object map[string]any) error {
	if !e.ofDefault {
		if err := checkKnownFields(object, t.has); err != nil {
			return err
		}
	}
	for _, field := range t.fields {
		value, given := object[field.name]
		ofDefault := e.ofDefault
		if !given && field.hasDefault {
			value, e.ofDefault = field.defaultValue, true
		} else if !given && field.typ.nullBranch() < 0 {
			return inField(field.name, errMissing)
		}
		err := e.encode(field.typ, value)
		if e.ofDefault = ofDefault; err != nil {
			return inField(field.name, err)
		}
	}
	return nil
}

// checkKnownFields names the first unknown field in the order of the alphabet, so that the error is always the same.
func checkKnownFields(object map[string]any, known func(string) bool) error {
	first, found := "", false
	for name := range object {
		if !known(name) && (!found || name < first) {
			first, found = name, true
		}
	}
	if found {
		return inField(first, errUnknown)
	}
	return nil
}

// avroBranchRanks puts last the branches that would round a number, or take text for base64.
var avroBranchRanks = map[string]int{"bytes": 1, "fixed": 1, "double": 2, "float": 3}

// union takes the first branch that fits. Failing that, it takes {"branch": value}, as Avro's own JSON has it.
func (e *avroEncoder) union(t *avroType, value any) error {
	const ranks = 4
	e.steps += len(t.branches)
	mark := len(e.out)
	try := func(branch int, value any) error {
		e.out = e.out[:mark]
		e.long(branch)
		return e.encode(t.branches[branch], value)
	}
	var closest error
	for rank := range ranks {
		for i, branch := range t.branches {
			if (branch.kind == "null") != (value == nil) || rank != e.rank(branch) {
				continue
			}
			err := try(i, value)
			if err == nil || errors.Is(err, ErrLimit) {
				return err
			}
			if _, deeper := errors.AsType[*fieldError](err); closest == nil && (deeper || t.onlyBranch() != nil) {
				closest = err
			}
		}
	}
	if object, _ := value.(map[string]any); len(object) == 1 && !e.ofDefault {
		for i, branch := range t.branches {
			if inner, ok := object[branch.branchName()]; ok {
				return try(i, inner)
			}
		}
	}
	if closest != nil {
		return closest
	}
	return fmt.Errorf("%s fits no branch of %s", excerpt(value), t)
}

func (e *avroEncoder) rank(branch *avroType) int {
	if e.ofDefault {
		return 0
	}
	return avroBranchRanks[branch.kind]
}
