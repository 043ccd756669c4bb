/** The official SDK's MCP server behind its OAuth router, on loopback. Each refresh token works once. */
import { InvalidGrantError, InvalidTokenError } from "@modelcontextprotocol/sdk/server/auth/errors.js"
import { requireBearerAuth } from "@modelcontextprotocol/sdk/server/auth/middleware/bearerAuth.js"
import { mcpAuthRouter } from "@modelcontextprotocol/sdk/server/auth/router.js"
import { createMcpExpressApp } from "@modelcontextprotocol/sdk/server/express.js"
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js"
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js"
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { onTestFinished } from "vitest"

export const protectedServer = async () => {
  const app = createMcpExpressApp()
  const listener = app.listen(0, "127.0.0.1")
  await once(listener, "listening")
  onTestFinished(() => listener.close().closeAllConnections())
  const origin = `http://127.0.0.1:${listener.address().port}`
  const [clients, codes] = [new Map(), new Map()]
  const state = {
    url: `${origin}/mcp`,
    origin,
    clients,
    access: new Set(),
    refresh: new Set(),
    issued: [],
    refreshes: 0,
    refusals: 0,
    calls: 0,
    requiredScopes: [],
    beforeRefresh: async () => {},
    issue: () => {
      const [access_token, refresh_token] = [`at-${randomUUID()}`, `rt-${randomUUID()}`]
      state.access.add(access_token)
      state.refresh.add(refresh_token)
      state.issued.push(access_token, refresh_token)
      return { access_token, refresh_token, token_type: "Bearer", expires_in: 3600 }
    }
  }
  const provider = {
    clientsStore: {
      getClient: (id) => clients.get(id),
      registerClient: (client) => (clients.set(client.client_id, client), client)
    },
    authorize: async (_, { codeChallenge, redirectUri, state }, response) => {
      const code = randomUUID()
      codes.set(code, codeChallenge)
      response.redirect(`${redirectUri}?${new URLSearchParams({ code, state })}`)
    },
    challengeForAuthorizationCode: async (_, code) => codes.get(code),
    exchangeAuthorizationCode: async () => state.issue(),
    exchangeRefreshToken: async (_, token, _scopes, resource) => {
      state.refreshes++
      await state.beforeRefresh()
      if (resource?.href !== state.url || !state.refresh.delete(token)) throw new InvalidGrantError(`${token} is spent`)
      return state.issue()
    },
    verifyAccessToken: async (token) => {
      if (state.access.has(token)) return { token, clientId: "c", scopes: [], expiresAt: Date.now() / 1000 + 60 }
      state.refusals++
      throw new InvalidTokenError(`${token} has expired`)
    },
    revokeToken: async (_, { token }) => void state.refresh.delete(token)
  }
  app.use(mcpAuthRouter({ provider, issuerUrl: new URL(origin), resourceServerUrl: new URL(state.url) }))
  const resourceMetadataUrl = `${origin}/.well-known/oauth-protected-resource/mcp`
  const guard = requireBearerAuth({ verifier: provider, requiredScopes: state.requiredScopes, resourceMetadataUrl })
  app.post(["/mcp", "/other"], guard, async (request, response) => {
    const server = new McpServer({ name: "s", version: "1" })
    server.registerTool("whoami", {}, ({ authInfo }) => {
      state.calls++
      return { content: [{ type: "text", text: `You are ${authInfo.token}` }] }
    })
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined })
    await server.connect(transport)
    await transport.handleRequest(request, response, request.body)
  })
  return state
}
