/** The ending of a file that holds the tokens of an MCP server. */
export const LOGIN_ENDING = ".capstan-login"

/** The file tools never open one, wherever it is. */
export const isLoginFile = (path: string) => path.toLowerCase().endsWith(LOGIN_ENDING)

/** The files that usually hold secrets, by name. */
const SECRET = [
  /(^|\/)\.env(rc|[._-].*)?$|\.env$/,
  /\.(pem|key|p12|pfx|jks|keystore|kdbx|tfvars|tfstate|capstan-login)$/,
  /(^|\/)\.capstan\/logins(\/|$)/,
  /(^|\/)id_(rsa|dsa|ecdsa|ed25519)[^/]*$/,
  /(^|\/)\.(ssh|aws|gnupg|kube|docker|secrets?)\/./,
  /(^|\/)[._](netrc|npmrc|pypirc|pgpass|git-credentials|htpasswd|dev\.vars)$/,
  /(^|\/)\.?(credentials?|secrets?|service[-_]?account[^/]*)(\.(json|ya?ml|toml|ini|txt))?$/,
  /^\/proc\/.*\/environ$/
]

/** Made to be shared, with no real values in it. */
const PUBLIC = /[._-](example|sample|template|dist|pub)$/

export const isSecretFile = (path: string) => {
  const plain = path.toLowerCase().replaceAll("\\", "/")
  return !PUBLIC.test(plain) && SECRET.some((pattern) => pattern.test(plain))
}

/** The first such file that a command line names. What a command reads without naming it cannot be known. */
export const secretFileIn = (command: string) =>
  command
    .replace(/["'\\]/g, "")
    .split(/[\s;|&<>()`=@,:]+/)
    // A bare word, or a property such as `process.env`, is seldom a file.
    .find(
      (word) =>
        /[._/]/.test(word) && !/^(process|import\.meta)\.env$/.test(word) && isSecretFile(word.replace(/\*+$/, ""))
    )
