/** Which of this process's variables a command gets. */

const each = (names: string, value: string) => Object.fromEntries(names.split(" ").map((name) => [name, value]))

const SECRET_NAME =
  /^CAPSTAN_|KEYS?$|(API|ACCESS|PRIVATE|SIGNING)_?KEY|TOKEN(?![A-Z])|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|COOKIE|WEBHOOK|CONNECTION_?STRING|(^|_)(AUTH|AUTHORIZATION|PASS|PAT|JWT|DSN|HEADERS)$|_PWD$/i

/** A URL with a password, or a private key. */
const SECRET_VALUE = /:\/\/[^\s/:@]*:[^\s/@]+@|[?&]password=|PRIVATE KEY-----/

export const looksSecret = (name: string, value: string) => SECRET_NAME.test(name) || SECRET_VALUE.test(value)

/** Git runs this with a file's name, and goes on with the message or the plan that it has drafted. */
const NO_EDITOR = 'echo >&2 "There is no terminal for an editor, so this stays as it is:"'

/** These keep programs from waiting for a person: in an editor, in a pager, or at a prompt in some other window. */
const UNATTENDED = {
  TERM: "dumb",
  GIT_EDITOR: NO_EDITOR,
  GIT_SEQUENCE_EDITOR: NO_EDITOR,
  ...each("EDITOR VISUAL GH_EDITOR HGEDITOR SVN_EDITOR JJ_EDITOR KUBE_EDITOR SUDO_EDITOR SYSTEMD_EDITOR", "false"),
  ...each("PAGER GIT_PAGER GH_PAGER MANPAGER SYSTEMD_PAGER AWS_PAGER", "cat"),
  ...each("GIT_ASKPASS SSH_ASKPASS SUDO_ASKPASS GPG_TTY", ""),
  ...each("GH_PROMPT_DISABLED PIP_NO_INPUT", "1"),
  ...each("SSH_ASKPASS_REQUIRE GCM_INTERACTIVE", "never"),
  GIT_TERMINAL_PROMPT: "0",
  DEBIAN_FRONTEND: "noninteractive"
}

/** All but those that look secret by name or by value, and with nothing that waits. Those in `inherit` stay as they are. */
export const variablesFor = (variables: NodeJS.ProcessEnv, inherit: ReadonlyArray<string>) => {
  const all = Object.entries(variables)
  return Object.fromEntries([
    ...all.filter(([name, value = ""]) => !looksSecret(name, value)),
    ...Object.entries(UNATTENDED),
    ...all.filter(([name]) => inherit.includes(name))
  ])
}
