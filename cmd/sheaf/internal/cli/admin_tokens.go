package cli

import (
	"github.com/spf13/cobra"

	"example.com/sheaf/batch"
)

var tokenTable = lister[batch.Token]{
	headings: []any{"ID", "CREATED", "REVOKED", "NAME"},
	cells: func(t batch.Token) []any {
		return []any{t.ID, formatTime(&t.CreatedAt), formatTime(t.RevokedAt), t.Name}
	},
}

func (cs *commandSet) tokensCommand() *cobra.Command {
	list := cs.define("list USER", "List a user's tokens", func(s *session, args []string) error {
		return tokenTable.print(s, seqOf(s.client.Tokens(s.ctx, args[0])))
	})
	revoke := cs.define("revoke USER ID", "End a token at once", (*session).revokeToken)
	return group("tokens", "Manage tokens; any user may manage their own", cs.createTokenCommand(), list, revoke)
}

func (cs *commandSet) createTokenCommand() *cobra.Command {
	var request batch.NewToken
	const short = "Make a token and print it; it cannot be shown again"
	cmd := cs.define("create USER", short, func(s *session, args []string) error {
		token, err := s.client.CreateToken(s.ctx, args[0], request)
		return s.result(token, err, func() { s.printf("%s", token.Token) })
	})
	cmd.Flags().StringVar(&request.Name, "name", "", "what the token is for")
	return cmd
}

func (s *session) revokeToken(args []string) error {
	id, err := parseID("token", args[1])
	if err != nil {
		return err
	}
	if err := s.client.RevokeToken(s.ctx, args[0], id); err != nil {
		return err
	}
	return s.print(map[string]any{"id": id, "revoked": true}, func() { s.printf("Token %d is revoked.", id) })
}
