/** Which of this process's variables a command gets. */

const SECRET_NAME =
  /^CAPSTAN_|KEYS?$|(API|ACCESS|PRIVATE|SIGNING)_?KEY|TOKEN(?![A-Z])|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|COOKIE|WEBHOOK|CONNECTION_?STRING|(^|_)(AUTH|AUTHORIZATION|PASS|PAT|JWT|DSN|HEADERS)$|_PWD$/i

/** A URL with a password, or a private key. */
const SECRET_VALUE = /:\/\/[^\s/:@]*:[^\s/@]+@|[?&]password=|PRIVATE KEY-----/

/** All but those that look secret by name or by value, unless they are named in `inherit`. */
export const withoutSecrets = (variables: NodeJS.ProcessEnv, inherit: ReadonlyArray<string>) =>
  Object.fromEntries(
    Object.entries(variables).filter(
      ([name, value = ""]) => inherit.includes(name) || !(SECRET_NAME.test(name) || SECRET_VALUE.test(value))
    )
  )
