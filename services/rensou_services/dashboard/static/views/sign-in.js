import { ErrorMessage } from "../components/common.js";
import { Brand } from "../components/navigation.js";
import { createSubmitHandler } from "../hooks.js";
import { html } from "../html.js";
import { signIn } from "../session.js";

export const SignIn = ({ reason }) => html`
  <main class="sign-in">
    <form
      class="card"
      onSubmit=${createSubmitHandler((values) => signIn(values.get("key").trim()))}
    >
      <${Brand} />
      <h1>Sign in</h1>
      <label class="field">
        Key or token
        <input name="key" type="password" required autofocus autocomplete="off" />
      </label>
      <${ErrorMessage} error=${reason ? { message: reason } : null} />
      <button class="primary">Sign in</button>
      <p class="note">
        Open the link that <code>rensou serve</code> printed, or paste the operator's key or a
        user's token. It is kept until this tab closes.
      </p>
    </form>
  </main>
`;
