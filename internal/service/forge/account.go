package forge

// An Account has the settings that an adapter is made from. Only the adapters and package
// config see it.
type Account struct {
	// URL is the forge's address in a browser, without a slash at its end, and
	// API that of its REST interface. An adapter knows the usual API for a URL.
	URL, API string
	// Token is the credential for the API and for git, and Secret the webhooks'.
	Token, Secret string
}
