// Requests to the page's own server.

const MAX_IDS = 100; // In one request

/** Make a GET request, or with a `body` a POST. A failure throws the server's reason, with its `status`. */
async function request(path, query = {}, body = undefined) {
  const posted = body && { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
  let response;
  try {
    response = await fetch(`api/${path}?${new URLSearchParams(query)}`, posted);
  } catch {
    throw new Error('The server does not answer. Is memctl serve still running?');
  }
  const reply = await response.json().catch(() => ({ error: `the server failed with status ${response.status}` }));
  if (response.ok && !reply.error) return reply;
  const reason = reply.error.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase());
  throw Object.assign(new Error(reason), { status: response.status });
}

const post = (path, body) => request(path, {}, body);

/** Keep a reply's episodes at hand, in place of the last for the same purpose. */
function keep(purpose, reply) {
  if (reply) fetched.set(purpose, reply);
  else fetched.delete(purpose);
  reindex();
}

/** Have a form do some work, one at a time, and show in its `.problem` why that failed. */
function onSubmit(form, work) {
  let isBusy = false;
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (isBusy) return;
    const problem = form.querySelector('.problem');
    say(problem, '');
    form.setAttribute('aria-busy', (isBusy = true));
    await work().catch((error) => say(problem, error.message));
    form.setAttribute('aria-busy', (isBusy = false));
  };
  return form;
}
