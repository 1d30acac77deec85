package main

import (
	"crypto/tls"
	"crypto/x509"
	"log"
	"os"
)

const scramSHA256 = "SCRAM-SHA-256"

type login struct {
	CA        string `json:"ca"`
	Mechanism string `json:"mechanism"`
	User      string `json:"user"`
	Password  string `json:"password"`
}

// tlsConfig trusts only the login's authority.
func (l *login) tlsConfig() *tls.Config {
	pem, err := os.ReadFile(l.CA)
	if err != nil {
		log.Fatal(err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		log.Fatalf("%s holds no certificate", l.CA)
	}
	return &tls.Config{RootCAs: roots}
}
