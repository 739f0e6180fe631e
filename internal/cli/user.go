package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/auth/sasl"
	"github.com/sillage-io/sillage/internal/inspect"
	"github.com/sillage-io/sillage/internal/node"
)

var scramMechanisms = []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512}

func newUserCommand() *cobra.Command {
	cmd := newParentCommand("user", "Create, list and delete the users that log in with a password", `  broker user create alice --new-password-file alice.txt
  broker user list`)
	flags := addClientFlags(cmd)
	cmd.AddCommand(
		newPasswordCommand(flags, "create", "Create a user", false),
		newPasswordCommand(flags, "alter", "Change a user's password", true),
		newUserListCommand(flags),
		newDeleteCommand(flags, "user", "Delete users; their open connections and their ACLs stay", "  broker user delete alice", (*client).deleteUser),
	)
	return cmd
}

type passwordChange struct {
	mustExist       bool
	file, mechanism string
	iterations      number
}

func newPasswordCommand(flags *clientFlags, verb, short string, mustExist bool) *cobra.Command {
	change := passwordChange{mustExist: mustExist, iterations: number{least: sasl.MinIterations, most: sasl.MaxIterations}}
	cmd := &cobra.Command{
		Use:   verb + " NAME",
		Short: short,
		Long:  short + ".\n\nThe password comes from --new-password-file, a prompt, or standard input. Only a\nsalted form of it is sent.",
		Example: fmt.Sprintf(`  broker user %s alice --new-password-file alice.txt
  broker user %[1]s alice --username admin --password-file admin.txt`, verb),
		Args: exactArgs("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			password, err := change.readPassword(cmd)
			if err != nil {
				return err
			}
			return flags.run(cmd, func(ctx context.Context, c *client) error { return change.run(ctx, c, args[0], password) })
		},
	}
	cmd.Flags().StringVar(&change.file, "new-password-file", "", "read the user's password from `FILE`")
	cmd.Flags().Var(oneOf(&change.mechanism, sasl.ScramSHA256, sasl.ScramSHA512), "mechanism", "set the password for only this mechanism (default: both for a new user, else those that it has)")
	cmd.Flags().Var(&change.iterations, "iterations", "how many times the password is hashed (default 4096 for a new credential, else as before)")
	return cmd
}

func (p *passwordChange) readPassword(cmd *cobra.Command) (string, error) {
	switch {
	case cmd.Flag("new-password-file").Changed:
		return node.ReadSecret(p.file)
	case !isTerminal(cmd.InOrStdin()):
		return node.SecretFrom(cmd.InOrStdin(), "the password on standard input")
	}
	password, err := promptPassword(cmd, "New password: ")
	if err != nil {
		return "", err
	}
	again, err := promptPassword(cmd, "Again: ")
	if err == nil && (again != password || password == "") {
		err = errors.New("the two passwords differ, or are empty")
	}
	return password, err
}

func (p *passwordChange) run(ctx context.Context, c *client, name, password string) error {
	held, err := c.credentials(ctx, name)
	switch {
	case err != nil:
		return err
	case p.mustExist && len(held) == 0:
		return noSuchUser(name)
	case !p.mustExist && len(held) > 0:
		return fmt.Errorf("user %q already exists; change its password with 'broker user alter'", name)
	}
	var set []string
	for _, mechanism := range scramMechanisms { // A request can change only one credential of a user.
		iterations, has := held[mechanism]
		if p.mechanism != mechanism.String() && (p.mechanism != "" || p.mustExist && !has) {
			if has {
				c.remark("The password for %s stays as it was.", mechanism)
			}
			continue
		}
		iterations = int32(p.iterations.or(int64(max(iterations, sasl.MinIterations))))
		altered, err := c.Admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: name, Mechanism: mechanism, Iterations: iterations, Password: password}})
		if err = errors.Join(err, inspect.Refusal(altered[name].Err, altered[name].ErrMessage)); err != nil {
			return fmt.Errorf("cannot set the %s password of user %q: %w", mechanism, name, err)
		}
		set = append(set, mechanism.String())
	}
	text := sentence("Created user %s, for %s.", name, strings.Join(set, " and "))
	if p.mustExist {
		text = sentence("Changed the password of user %s, for %s.", name, strings.Join(set, " and "))
	}
	return c.result(map[string]any{"name": name, "mechanisms": set}, text)
}

func noSuchUser(name string) error {
	return fmt.Errorf("there is no user %q; see 'broker user list'", name)
}

// credentials returns the iterations of each credential that a user has.
func (c *client) credentials(ctx context.Context, name string) (map[kadm.ScramMechanism]int32, error) {
	described, err := c.Admin.DescribeUserSCRAMs(ctx, name)
	user := described[name]
	if err == nil && !errors.Is(user.Err, kerr.ResourceNotFound) {
		err = user.Err
	}
	if err != nil {
		return nil, fmt.Errorf("look up user %q: %w", name, inspect.Refusal(err, user.ErrMessage))
	}
	held := map[kadm.ScramMechanism]int32{}
	for _, info := range user.CredInfos {
		held[info.Mechanism] = info.Iterations
	}
	return held, nil
}

func (c *client) deleteUser(ctx context.Context, name string) error {
	held, err := c.credentials(ctx, name)
	if err == nil && len(held) == 0 {
		return noSuchUser(name)
	}
	for mechanism := range held {
		altered, err := c.Admin.AlterUserSCRAMs(ctx, []kadm.DeleteSCRAM{{User: name, Mechanism: mechanism}}, nil)
		if err = errors.Join(err, inspect.Refusal(altered[name].Err, altered[name].ErrMessage)); err != nil {
			return fmt.Errorf("cannot delete user %q: %w", name, err)
		}
	}
	return err
}

func newUserListCommand(flags *clientFlags) *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the users that the cluster stores; those of sasl.jaas.config are not among them",
		Example: "  broker user list",
		Args:    exactArgs(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return flags.run(cmd, listUsers) },
	}
}

func listUsers(ctx context.Context, c *client) error {
	described, err := c.Admin.DescribeUserSCRAMs(ctx)
	if err != nil {
		return fmt.Errorf("list users: %w", inspect.Refusal(err, ""))
	}
	type credential struct {
		Mechanism  string `json:"mechanism"`
		Iterations int32  `json:"iterations"`
	}
	type user struct {
		Name        string       `json:"name"`
		Credentials []credential `json:"credentials"`
	}
	users, table := []user{}, newTable("USER", "MECHANISM", "ITERATIONS")
	for _, found := range described.Sorted() {
		listed := user{Name: found.User}
		slices.SortFunc(found.CredInfos, func(a, b kadm.CredInfo) int { return int(a.Mechanism - b.Mechanism) })
		for _, info := range found.CredInfos {
			listed.Credentials = append(listed.Credentials, credential{info.Mechanism.String(), info.Iterations})
			table.add(found.User, info.Mechanism, info.Iterations)
		}
		users = append(users, listed)
	}
	return c.result(users, table.String())
}
