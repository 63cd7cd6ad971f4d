package source

import (
	"bytes"
	"errors"

	"github.com/ProtonMail/go-crypto/openpgp"
	"helm.sh/helm/v4/pkg/provenance"
)

// verifyProvenance checks that a key of the keyrings signed this archive under this file name.
func verifyProvenance(archive, signed []byte, fileName string, keyrings [][]byte) error {
	var keys openpgp.EntityList
	for _, keyring := range keyrings {
		more, err := readKeyring(keyring)
		if err != nil {
			return permanentf("reading the keyring, which must be the output of `gpg --export`: %w", err)
		}
		keys = append(keys, more...)
	}
	if _, err := (&provenance.Signatory{KeyRing: keys}).Verify(archive, signed, fileName); err != nil {
		return permanentf("verifying provenance: %w", err)
	}
	return nil
}

// readKeyring takes binary keys, or any number of armoured blocks.
func readKeyring(keyring []byte) (keys openpgp.EntityList, err error) {
	const armour = "-----BEGIN PGP"
	blocks := bytes.Split(keyring, []byte(armour))[1:]
	if len(blocks) == 0 {
		keys, err = openpgp.ReadKeyRing(bytes.NewReader(keyring))
	}
	for _, block := range blocks {
		more, err := openpgp.ReadArmoredKeyRing(bytes.NewReader(append([]byte(armour), block...)))
		if err != nil {
			return nil, err
		}
		keys = append(keys, more...)
	}
	if err == nil && len(keys) == 0 {
		err = errors.New("it holds no key")
	}
	return keys, err
}
