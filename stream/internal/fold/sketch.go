package fold

import (
	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/axiomhq/hyperloglog"
)

// Distinct estimates how many different encodings it is given.
func Distinct[T any](encode func([]byte, T) ([]byte, error)) Fold[T, *hyperloglog.Sketch, int64] {
	type sketch = *hyperloglog.Sketch
	var scratch []byte
	return Fold[T, sketch, int64]{
		Add: func(s *sketch, value T) (err error) {
			if scratch, err = encode(scratch[:0], value); err != nil {
				return err
			}
			if *s == nil {
				*s = hyperloglog.New14()
			}
			(*s).Insert(scratch)
			return nil
		},
		Merge:  func(s, later *sketch) error { return (*s).Merge(*later) },
		Result: func(s *sketch, _ int64) (int64, error) { return int64((*s).Estimate()), nil },
		Append: func(dst []byte, s *sketch) ([]byte, error) { return (*s).AppendBinary(dst) },
		Decode: func(data []byte) (sketch, error) {
			s := new(hyperloglog.Sketch)
			return s, s.UnmarshalBinary(data)
		},
	}
}

const quantileAccuracy = 0.01

// Quantiles estimates the values at ranks from 0 to 1.
func Quantiles[T any, N Number](of func(T) N, quantiles []float64) Fold[T, *ddsketch.DDSketch, []float64] {
	type sketch = *ddsketch.DDSketch
	return Fold[T, sketch, []float64]{
		Add: func(s *sketch, value T) (err error) {
			x := float64(of(value))
			if err = checkFinite(x); err == nil && *s == nil {
				*s, err = ddsketch.NewDefaultDDSketch(quantileAccuracy)
			}
			if err != nil {
				return err
			}
			return (*s).Add(x)
		},
		Merge:  func(s, later *sketch) error { return (*s).MergeWith(*later) },
		Result: func(s *sketch, _ int64) ([]float64, error) { return (*s).GetValuesAtQuantiles(quantiles) },
		Append: func(dst []byte, s *sketch) ([]byte, error) {
			(*s).Encode(&dst, false)
			return dst, nil
		},
		Decode: func(data []byte) (sketch, error) {
			s, err := ddsketch.NewDefaultDDSketch(quantileAccuracy)
			if err != nil {
				return nil, err
			}
			return s, s.DecodeAndMergeWith(data)
		},
	}
}
