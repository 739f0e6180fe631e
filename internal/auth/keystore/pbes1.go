package keystore

import (
	"bytes"
	"crypto/cipher"
	"crypto/des"
	"crypto/sha1"
	"encoding/asn1"
	"encoding/binary"
	"slices"
	"unicode/utf16"
)

// maxIterations keeps a damaged count from costing minutes.
const maxIterations = 10_000_000

var pbeWithSHA1AndTripleDES = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 1, 3}

// decryptTripleDES opens a key from `openssl pkcs8 -v1 PBE-SHA1-3DES`. Kafka's users have those
// because Java long read no other kind, and no library offers it outside a PKCS#12 file.
func decryptTripleDES(der []byte, password string) (plain []byte, applies bool) {
	var info struct {
		Scheme struct {
			ID         asn1.ObjectIdentifier
			Parameters struct {
				Salt       []byte
				Iterations int
			}
		}
		Data []byte
	}
	if _, err := asn1.Unmarshal(der, &info); err != nil || !info.Scheme.ID.Equal(pbeWithSHA1AndTripleDES) {
		return nil, false
	}
	salt, iterations := info.Scheme.Parameters.Salt, info.Scheme.Parameters.Iterations
	if iterations > maxIterations || len(info.Data)%des.BlockSize != 0 {
		return nil, true
	}
	const forKey, forIV = 1, 2
	block, _ := des.NewTripleDESCipher(deriveBytes(forKey, 3*des.BlockSize, password, salt, iterations)) // the size is right
	iv := deriveBytes(forIV, des.BlockSize, password, salt, iterations)
	cipher.NewCBCDecrypter(block, iv).CryptBlocks(info.Data, info.Data)
	return info.Data, true // The padding is left: a key's encoding says where it ends.
}

// deriveBytes is appendix B.2 of RFC 7292, with SHA-1.
func deriveBytes(purpose byte, size int, password string, salt []byte, iterations int) []byte {
	const blockSize = sha1.BlockSize
	toWholeBlocks := func(pattern []byte) []byte {
		return bytes.Repeat(pattern, blockSize)[:(len(pattern)+blockSize-1)/blockSize*blockSize]
	}
	wide, _ := binary.Append(nil, binary.BigEndian, utf16.Encode([]rune(password+"\x00")))
	input := slices.Concat(toWholeBlocks(salt), toWholeBlocks(wide))
	var derived []byte
	for len(derived) < size {
		digest := sha1.Sum(slices.Concat(toWholeBlocks([]byte{purpose}), input))
		for range iterations - 1 {
			digest = sha1.Sum(digest[:])
		}
		derived = append(derived, digest[:]...)
		addend := toWholeBlocks(digest[:])
		for block := range slices.Chunk(input, blockSize) {
			for i, carry := blockSize-1, 1; i >= 0; i-- {
				carry += int(block[i]) + int(addend[i])
				block[i], carry = byte(carry), carry>>8
			}
		}
	}
	return derived[:size]
}
