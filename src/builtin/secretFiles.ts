/** The ending of a file that holds the tokens of an MCP server. */
export const LOGIN_ENDING = ".capstan-login"

/** The file tools never open one, wherever it is. */
export const isLoginFile = (path: string) => path.toLowerCase().endsWith(LOGIN_ENDING)

/** The ending of a file that holds a rule which a person has added. The file tools never open one either. */
export const RULE_ENDING = ".capstan-rule"

/** The files that usually hold secrets, by name. */
const SECRET = [
  /(^|\/)\.env(rc|[._-].*)?$|\.env$/,
  /\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfvars|tfvars\.json|tfstate|capstan-login)$/,
  /capstan[^/]*\/logins(\/|$)/,
  // The settings of MCP servers, which hold their keys.
  /(^|\/)(\.?mcp\.json|\.claude\.json|claude_desktop_config\.json|\.capstan\/config\.toml)$/,
  /(^|\/)id_(rsa|dsa|ecdsa|ed25519)[^/]*$/,
  /(^|\/)\.(ssh|aws|azure|gnupg|kube|secrets?)(\/|$)/,
  /(^|\/)secrets\/[^/.]+(\.(json|ya?ml|txt))?$/,
  /(^|\/)[._](netrc|npmrc|pypirc|pgpass|git-credentials|htpasswd|dev\.vars|vault-token|s3cfg|my\.cnf)$/,
  /(^|\/)(kubeconfig|token\.json|auth\.json|wp-config\.php|\.docker\/config\.json|gh\/hosts\.yml)$/,
  /(^|\/)\.?(credentials?|secrets?)$/,
  /(^|[/._-])(credentials?|secrets?|service[-_]?account)([._-][^/]*)?\.(json|ya?ml|toml|ini|txt|properties)$/,
  /(^|\/)proc\/[^/]+\/environ$/
]

/** Made to be shared, with no real values in it. */
const PUBLIC = /[._-](example|sample|template|dist|pub)(\.(json|ya?ml|toml|ini))?$/

const BACKUP = /(~|\.(bak|backup|old|orig))$/

export const isSecretFile = (path: string) => {
  const plain = path.toLowerCase().replaceAll("\\", "/").replace(BACKUP, "")
  return !PUBLIC.test(plain) && SECRET.some((pattern) => pattern.test(plain))
}

/** A bare word, or a property such as `process.env`, is seldom a file. */
export const namesSecretFile = (word: string) =>
  /[._/]/.test(word) && !/^(process|import\.meta)\.env$/.test(word) && isSecretFile(word.replace(/\*+$/, ""))

/** The words of a command line, with no quotes. */
export const wordsIn = (command: string) => command.replace(/["'\\]/g, "").split(/[\s;|&<>()`=@,:]+/)

/** The first secret file that a command line names. */
export const secretFileIn = (command: string) => wordsIn(command).find(namesSecretFile)
