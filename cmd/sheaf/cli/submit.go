package cli

import "github.com/spf13/cobra"

func (a *app) submitCommand() *cobra.Command { return &cobra.Command{Use: "submit", Hidden: true} }
