//go:build ignore

// Prints, as a JSON list, the CRDs that the Karpenter release of the current module embeds.
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/aws/karpenter-provider-aws/pkg/apis"
)

func main() {
	if err := json.NewEncoder(os.Stdout).Encode(apis.CRDs); err != nil {
		log.Fatal(err)
	}
}
