"""What the classes of the JDK and of Android mean."""
