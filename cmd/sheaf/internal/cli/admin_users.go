package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"example.com/sheaf/batch"
)

// ifSet returns value if its flag was given, and otherwise nil.
func ifSet[T any](s *session, flag string, value *T) *T {
	if !s.cmd.Flags().Changed(flag) {
		return nil
	}
	return value
}

var errNoChange = errors.New("give a flag that says what to change; --help lists them")

var userTable = lister[batch.User]{headings: []any{"NAME", "ADMIN", "DISABLED", "PROJECTS", "CREDENTIALS"}, cells: func(u batch.User) []any {
	return []any{u.Name, u.Admin, u.Disabled, strings.Join(u.Projects, ","), u.CredentialsSecret}
}}

func (s *session) showUser(user batch.User, err error) error {
	return userTable.print(s, each([]batch.User{user}, err))
}

func (a *app) usersCommand() *cobra.Command {
	const aboutAdmin, aboutSecret = "may manage users and projects, and see every batch", "the secret that each of the user's jobs finds at " + batch.CredentialsPath
	var user batch.NewUser
	create := a.define("create USER", "Make a user, who then needs a token", func(s *session, args []string) error {
		user.Name = args[0]
		return s.showUser(s.client.CreateUser(s.ctx, user))
	})
	create.Flags().StringSliceVar(&user.Projects, "project", nil, "a project to join; may be repeated")
	create.Flags().BoolVar(&user.Admin, "admin", false, aboutAdmin)
	create.Flags().StringVar(&user.CredentialsSecret, "credentials-secret", "", aboutSecret)

	var admin, disabled bool
	var secret string
	set := a.define("set USER", "Change a user", func(s *session, args []string) error {
		change := batch.UserChange{Admin: ifSet(s, "admin", &admin), Disabled: ifSet(s, "disabled", &disabled), CredentialsSecret: ifSet(s, "credentials-secret", &secret)}
		if change == (batch.UserChange{}) {
			return errNoChange
		}
		return s.showUser(s.client.ChangeUser(s.ctx, args[0], change))
	})
	set.Flags().BoolVar(&admin, "admin", false, aboutAdmin+"; undo with --admin=false")
	set.Flags().BoolVar(&disabled, "disabled", false, "refuse the user's tokens; undo with --disabled=false")
	set.Flags().StringVar(&secret, "credentials-secret", "", aboutSecret+`; "" for none`)

	return group("users", "Manage users", create, set,
		a.define("list", "List users", func(s *session, _ []string) error { return userTable.print(s, each(s.client.Users(s.ctx))) }),
		a.define("show [USER]", "Show a user; by default yourself", func(s *session, args []string) error {
			if len(args) == 0 {
				return s.showUser(s.client.Me(s.ctx))
			}
			return s.showUser(s.client.User(s.ctx, args[0]))
		}))
}

func (a *app) tokensCommand() *cobra.Command {
	var request batch.NewToken
	create := a.define("create USER", "Make a token and print it; it cannot be shown again", func(s *session, args []string) error {
		token, err := s.client.CreateToken(s.ctx, args[0], request)
		return s.result(token, err, func() { s.printf("%s", token.Token) })
	})
	create.Flags().StringVar(&request.Name, "name", "", "what the token is for")

	return group("tokens", "Manage tokens; any user may manage their own", create,
		a.define("list USER", "List a user's tokens", func(s *session, args []string) error {
			return lister[batch.Token]{headings: []any{"ID", "CREATED", "REVOKED", "NAME"}, cells: func(t batch.Token) []any {
				return []any{t.ID, when(&t.CreatedAt), when(t.RevokedAt), t.Name}
			}}.print(s, each(s.client.Tokens(s.ctx, args[0])))
		}),
		a.define("revoke USER ID", "End a token at once", func(s *session, args []string) error {
			id, err := parseID("token", args[1])
			if err == nil {
				err = s.client.RevokeToken(s.ctx, args[0], id)
			}
			return s.result(map[string]any{"id": id, "revoked": true}, err, func() { s.printf("Token %d is revoked.", id) })
		}))
}

func (a *app) drainCommand() *cobra.Command {
	var reason string
	set := func(use, short string, drained bool) *cobra.Command {
		return a.define(use, short, func(s *session, _ []string) error {
			return s.showQueue(s.client.SetQueue(s.ctx, batch.QueueChange{Drained: &drained, Reason: reason}))
		})
	}
	cmd := set("drain", "Refuse new work, and let what was accepted run on", true)
	cmd.Flags().StringVar(&reason, "reason", "", "what to tell those who are refused")
	cmd.AddCommand(set("off", "Take new work again", false),
		a.define("status", "Say whether the queue is drained", func(s *session, _ []string) error { return s.showQueue(s.client.Queue(s.ctx)) }))
	return cmd
}

func (s *session) showQueue(q batch.Queue, err error) error {
	return s.result(q, err, func() {
		if q.Drained {
			s.printf("The queue is drained since %s%s.", when(q.Since), clean(byWhom(batch.TrailEntry{User: q.User, Reason: q.Reason})))
		} else {
			s.printf("The queue takes new work.")
		}
	})
}
