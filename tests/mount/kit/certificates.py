"""Certificates for nodes that speak TLS."""

from kit.harness import run


def make_certificate(folder, name, *options):
    cert, key = folder / f"{name}.pem", folder / f"{name}.key"
    words = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256".split()
    run(*words, "-subj", f"/CN={name}", "-out", cert, "-keyout", key, *options)
    return cert, key


def tls_flags(folder, name, host, signer, trusted):
    kind = "IP" if host[0].isdigit() else "DNS"
    options = ["-CA", signer[0], "-CAkey", signer[1], "-addext", f"subjectAltName={kind}:{host}"]
    options += ["-addext", "basicConstraints=CA:FALSE"]
    cert, key = make_certificate(folder, name, *options)
    return "--tls-cert", cert, "--tls-key", key, "--tls-ca", trusted[0]
