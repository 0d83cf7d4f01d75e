// An OAuth server from oidc-provider, with a token exchange grant. Prints its issuer.
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const { AUDIENCE, SITE_ID, SITE_SECRET } = process.env;
const EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange";

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}/`;

const key = (...kind) => generateKeyPairSync(...kind).privateKey.export({ format: "jwk" });
const client = (client_id, client_secret, grant_types) => (
  { client_id, client_secret, grant_types, redirect_uris: [], response_types: [] }
);
const api = (accessTokenFormat, alg) => (
  { audience: AUDIENCE, scope: "jira:read jira:comment", accessTokenFormat, jwt: { sign: { alg } } }
);

const provider = new Provider(issuer, {
  jwks: { keys: [key("rsa", { modulusLength: 2048 }), key("ec", { namedCurve: "P-256" })] },
  clients: [
    client("assistant", "assistant-secret", [EXCHANGE, "client_credentials"]),
    client(SITE_ID, SITE_SECRET, []),
  ],
  features: {
    clientCredentials: { enabled: true },
    devInteractions: { enabled: false },
    introspection: { enabled: true, allowedPolicy: () => true },
    revocation: { enabled: true },
    resourceIndicators: { getResourceServerInfo: () => api("jwt", "RS256") },
  },
  extraTokenClaims: (ctx, token) => ({ act: { sub: token.clientId } }),
});

// oidc-provider introspects and revokes only opaque tokens. A JWT that is asked for with `twin`
// gets an opaque twin, which stands in for it at those two endpoints.
const twins = new Map();

// The test names the human outright: signing in is not what it is about.
provider.registerGrantType(EXCHANGE, async (ctx) => {
  const { client, params: { subject_token: accountId, scope, alg, twin } } = ctx.oidc;
  const issue = (format) => new provider.AccessToken({
    accountId, client, scope, resourceServer: new provider.ResourceServer(AUDIENCE, api(format, alg)),
  }).save();
  const token = await issue("jwt");
  if (twin) twins.set(token, await issue("opaque"));
  ctx.body = { access_token: token, token_type: "Bearer" };
}, ["subject_token", "scope", "alg", "twin"]);

provider.use(async (ctx, next) => {
  if (ctx.path.startsWith("/token/")) {
    const form = Object.fromEntries(new URLSearchParams(await text(ctx.req)));
    ctx.req.body = { ...form, token: twins.get(form.token) ?? form.token };
  }
  await next();
});

server.on("request", provider.callback());
console.log(`issuer ${issuer}`);
